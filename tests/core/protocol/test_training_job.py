from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe


def test_settings_that_a_job_omits_come_from_the_fleet_recipe():
    job = TrainingJob.from_dict({"label": "a", "recipe": {"rounds": 7}})
    assert job.recipe == Recipe.load("fleet").with_overrides(rounds=7)
