"""Tests of the interactive prompt, in a pseudo-terminal."""

from contextlib import suppress

import pexpect
import pyte

from tests.support import COMMAND, wait_until


def test_interactive_prompt_shows_selects_and_accepts_suggestions(
    trained_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("TERM", "xterm")
    (text_path := tmp_path / "own.txt").write_text("Hello there\n")
    arguments = [*COMMAND[1:], "suggest", str(trained_run[0]), "--learn", str(text_path)]
    screen = pyte.Screen(80, 24)
    stream = pyte.Stream(screen)
    with pexpect.spawn(COMMAND[0], arguments, encoding="utf-8") as child:
        screen.write_process_input = child.send

        def send_keys(keys, expected_line, expected_first_word):
            """Send `keys`, wait for the expected screen, and return its suggestions."""

            def read_suggestions():
                with suppress(pexpect.TIMEOUT):
                    stream.feed(child.read_nonblocking(4096, 0.05))
                input_line, suggestion_line = screen.display[screen.cursor.y :][:2]
                return (
                    input_line.rstrip() == expected_line
                    and suggestion_line.strip().startswith(expected_first_word)
                    and suggestion_line.split()
                )

            child.send(keys)
            return wait_until(read_suggestions, 30)

        assert len(send_keys("", ">", "The")) == 3
        send_keys("\tsail", "> The sail", "sailor")
        send_keys("\twalked to the ", "> The sailor walked to the", "harbor")
        second_suggestion = send_keys("\x7f" * 5 + " the f", "> The sailor walked to the f", "f")[1]
        send_keys("\x1b[B\t?! ", f"> The sailor walked to the {second_suggestion}?!", "")
        send_keys("Ask Priya\rand pri", "> and pri", "Priya")
        left_arrow = "\x1b[D"
        send_keys(f" ran{left_arrow * 4}\t", "> and Priya ran", "")
        send_keys(f"\x05 to pri.{left_arrow}\t", "> and Priya ran to Priya.", "")
        child.send("\x04")
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0
