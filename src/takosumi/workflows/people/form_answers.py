"""Carrying out a form once, however often its button is pressed."""

from dataclasses import dataclass
from typing import Literal

from takosumi.base.ids import digest
from takosumi.ledger.accounts import form_answers
from takosumi.schemas.common import Wire
from takosumi.workflows.services import Services


class Answer(Wire):
    status: int
    headers: list[tuple[str, str]]
    body: str


@dataclass(frozen=True)
class Submission:
    """An answer may hold a secret. It is sealed to `form`, which only that page knows."""

    s: Services
    form: str
    request_digest: str

    def claim(self) -> Answer | Literal["mine", "busy"]:
        with self.s.database.write() as db:
            found = form_answers.claim(db, digest(self.form.encode()), self.request_digest)
        return (
            Answer.model_validate(self.s.vault.open(found, self.form))
            if isinstance(found, bytes)
            else found
        )

    def settle(self, answer: Answer | None) -> None:
        sealed = self.s.vault.seal(answer, self.form) if answer else None
        with self.s.database.write() as db:
            form_answers.settle(db, digest(self.form.encode()), self.request_digest, sealed)
