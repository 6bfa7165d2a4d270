"""The interactive prompt, which shows suggestions under the input line."""

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_done
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput

from wordfleet.inference.predictor import Predictor

_HELP_TEXT = "Tab accepts · ↑↓ choose · Enter ends a message · Ctrl-D quits"
_CLOSING_CHARACTERS = tuple(".,?!:;) ")


class InteractivePrompt:
    def __init__(self, predictor: Predictor, suggestion_count: int, learn_messages: bool) -> None:
        """With `learn_messages`, each finished message is added to the predictor's history."""
        self._predictor, self._suggestion_count, self._learn_messages = (
            predictor,
            suggestion_count,
            learn_messages,
        )
        self._selected_index = 0
        self._accepted_document: Document | None = None
        self._buffer = Buffer(multiline=False, on_cursor_position_changed=self._reset_selection)
        input_control = BufferControl(self._buffer, input_processors=[BeforeInput("> ", "bold")])
        suggestion_window = Window(
            FormattedTextControl(self._format_suggestions), wrap_lines=True, dont_extend_height=True
        )
        rows = [
            Window(input_control, wrap_lines=True, dont_extend_height=True),
            ConditionalContainer(suggestion_window, ~is_done),
        ]
        self._app: Application[str | None] = Application(
            Layout(HSplit(rows)), key_bindings=self._create_key_bindings()
        )

    def run_loop(self) -> None:
        while (message := self._app.run()) is not None:
            if self._learn_messages:
                self._predictor.learn(message)
            self._buffer.reset()
            self._selected_index = 0

    def _compute_suggestions(self) -> list[str]:
        return self._predictor.suggest(
            self._buffer.document.text_before_cursor, self._suggestion_count
        )

    def _format_suggestions(self) -> StyleAndTextTuples:
        fragments: StyleAndTextTuples = [
            ("reverse" if index == self._selected_index else "", f" {word} ")
            for index, word in enumerate(self._compute_suggestions())
        ]
        return [("", " "), *fragments, ("ansibrightblack", f"\n  {_HELP_TEXT}")]

    def _reset_selection(self, _: Buffer) -> None:
        self._selected_index = 0

    def _create_key_bindings(self) -> KeyBindings:
        key_bindings = KeyBindings()
        key_bindings.add("tab")(self._accept_suggestion)
        key_bindings.add("down")(lambda _: self._move_selection(1))
        key_bindings.add("s-tab")(lambda _: self._move_selection(1))
        key_bindings.add("up")(lambda _: self._move_selection(-1))
        key_bindings.add("enter")(lambda event: event.app.exit(self._buffer.text))
        for key in ("c-c", "c-d"):
            key_bindings.add(key)(lambda event: event.app.exit(None))
        for key in _CLOSING_CHARACTERS:
            key_bindings.add(key)(self._insert_punctuation)
        return key_bindings

    def _move_selection(self, offset: int) -> None:
        self._selected_index = (self._selected_index + offset) % max(
            1, len(self._compute_suggestions())
        )

    def _accept_suggestion(self, _: KeyPressEvent) -> None:
        for word in self._compute_suggestions()[self._selected_index :][:1]:
            document = self._buffer.document
            text_before = self._predictor.accept(document.text_before_cursor, word)
            text_after = document.text_after_cursor.removeprefix(" ")
            if is_before_punctuation := text_after.startswith(_CLOSING_CHARACTERS):
                text_before = text_before.removesuffix(" ")
            self._buffer.document = Document(text_before + text_after, len(text_before))
            self._accepted_document = None if is_before_punctuation else self._buffer.document

    def _insert_punctuation(self, event: KeyPressEvent) -> None:
        """Insert punctuation that follows an accepted suggestion before its trailing space."""
        if follows_suggestion := self._buffer.document == self._accepted_document:
            self._buffer.delete_before_cursor()
            self._buffer.insert_text(f"{event.data.strip()} ")
        else:
            self._buffer.insert_text(event.data)
        self._accepted_document = (
            self._buffer.document if follows_suggestion and event.data != " " else None
        )
