"""Partitioning a corpus across the Pis."""

import json

import pytest

from wordfleet import WordfleetError
from wordfleet.data import partitioning
from wordfleet_deploy.config import FleetFile
from wordfleet_deploy.data.distribution import TextDistributor
from wordfleet_deploy.state import DeployState


def partition_corpus_file(tmp_path, deal, hosts, author_count=25):
    """Return each Pi's messages as (split, author). Author n has 10 * (n + 1) messages."""
    rows = (
        {"user": str(author), "text": f"{author} says {index}"}
        for author in range(author_count)
        for index in range(10 * (author + 1))
    )
    (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "fleet.toml").write_text(
        f'hosts = "{hosts}"\ncorpus = "chat.jsonl"\ndeal = "{deal}"'
    )
    fleet = FleetFile.load(tmp_path / "fleet.toml")
    (distributor := TextDistributor(fleet, DeployState(tmp_path))).partition_corpus()
    directories = (distributor.list_upload_files(pi)["share.json"].parent for pi in fleet.pis)
    return [
        [(split, int(text.split()[0])) for split, text in partitioning.read_partition(directory)]
        for directory in directories
    ]


def test_by_author_assigns_each_author_to_exactly_one_pi(tmp_path):
    authors = [
        {author for _, author in partition}
        for partition in partition_corpus_file(tmp_path, "by-author", "p[1-3]")
    ]
    assert sorted(author for author_set in authors for author in author_set) == list(range(25))


def test_most_prolific_assigns_one_author_per_pi_split_by_time(tmp_path):
    for partition, author in zip(
        partition_corpus_file(tmp_path, "most-prolific", "p[1-3]"), (24, 23, 22), strict=True
    ):
        held_out_count = author + 1
        splits = (
            ["train"] * 8 * held_out_count
            + ["validation"] * held_out_count
            + ["test"] * held_out_count
        )
        assert partition == [(split, author) for split in splits]


def test_changed_corpus_is_repartitioned_or_rejected_for_too_few_authors(tmp_path):
    assert partition_corpus_file(tmp_path, "most-prolific", "p[1-3]")[0][0] == ("train", 24)
    assert partition_corpus_file(tmp_path, "most-prolific", "p[1-3]", author_count=5)[0][0] == (
        "train",
        4,
    )
    with pytest.raises(WordfleetError, match="has only 2"):
        partition_corpus_file(tmp_path, "most-prolific", "p[1-3]", author_count=2)


def test_corpus_is_repartitioned_when_the_columns_change(tmp_path):
    rows = "".join(f"w{index % 25},first {index},second {index}\n" for index in range(500))
    (tmp_path / "rows.csv").write_text(f"x,y,z\n{rows}")
    for column, word in (("y", "first"), ("z", "second")):
        (tmp_path / "fleet.toml").write_text(
            f'hosts = "p"\ncorpus = "rows.csv"\nauthor_column = "x"\ntext_column = "{column}"'
        )
        fleet = FleetFile.load(tmp_path / "fleet.toml")
        (distributor := TextDistributor(fleet, DeployState(tmp_path))).partition_corpus()
        partition = partitioning.read_partition(
            distributor.list_upload_files(fleet.pis[0])["share.json"].parent
        )
        assert {text.split()[0] for _, text in partition} == {word}
        assert fleet.pis[0].selection_arguments == []


def test_pis_with_an_older_partition_are_reported_as_stale(tmp_path):
    (state := DeployState(tmp_path)).directory.mkdir()

    def record_deploy(hosts, *deployed_names):
        (tmp_path / "fleet.toml").write_text(f'hosts = "{hosts}"\ncorpus = "built-in"')
        for name in deployed_names:
            state.authority.issue_device_identity(name)
        return TextDistributor(
            FleetFile.load(tmp_path / "fleet.toml"), state
        ).record_deployed_partitions(deployed_names)

    partial_result, complete_result = record_deploy("p[1-2]", "p1"), record_deploy("p[1-2]", "p2")
    assert partial_result[1] == complete_result[1] == []
    assert partial_result[0] != complete_result[0]
    assert record_deploy("p[1-2]", "p1") == complete_result
    assert record_deploy("p[1-3]", "p3")[1] == ["p1", "p2"]
    assert record_deploy("p[1-3]", "p1", "p2")[1] == []
