"""Two linkers that pay by the token: an LLM, and a cascade that asks it only when DCA is in doubt.

From the repository's root, as docs/services.md shows: --methods examples.llm:Llm
To use a paid service, rewrite `Llm.setup` and `Llm.complete`.
"""

from dataclasses import dataclass

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from dcabench import Mention, TextDocument, TextLinker, UsageError, count, load_linker

LABELS = ["(A)", "(B)", "(C)", "(D)", "(E)"]


@dataclass
class LlmSettings:
    llm: str = "google/flan-t5-small"  # a FLAN-T5 model's name or folder
    context: int = 150  # characters on each side of the mention


class Llm(TextLinker):
    title, role = "LLM", "not collective"
    settings = LlmSettings

    def setup(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(self.settings.llm)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(self.settings.llm)

    def link(self, document: TextDocument) -> list[str | None]:
        return [self.choose(document, mention) for mention in document.mentions]

    def choose(self, document: TextDocument, mention: Mention) -> str | None:
        offered = mention.candidates[: len(LABELS)]
        if len(offered) < 2:
            return offered[0].id if offered else None
        reach, labels = self.settings.context, LABELS[: len(offered)]
        lines = [
            document.text[max(0, mention.start - reach) : mention.end + reach],
            f'Question: In this text, what is "{mention.text}"?',
            "Options:",
            *(f"{label} {one.title}" for label, one in zip(labels, offered, strict=True)),
            "Answer:",
        ]
        return offered[self.complete("\n".join(lines), labels)].id

    @torch.inference_mode()
    def complete(self, prompt: str, labels: list[str]) -> int:
        """Return the place of the label that the model finds likeliest as its answer."""
        inputs = self.tokenizer(prompt, return_tensors="pt")
        answers = self.tokenizer(labels).input_ids  # each is "(", a letter, ")" and the end
        count("tokens", inputs.input_ids.shape[1] + 2)
        count("calls")
        begun = torch.tensor([[self.model.config.decoder_start_token_id, answers[0][0]]])
        logits = self.model(**inputs, decoder_input_ids=begun).logits[0, -1]  # [vocabulary]
        return int(logits[[answer[1] for answer in answers]].argmax())


@dataclass
class CascadeSettings(LlmSettings):
    dca: str = ""  # the folder of a checkpoint
    threshold: float = 0.5  # DCA's answer stands if it has this confidence


class Cascade(Llm):
    title, role = "Cascade", "one pass"
    settings = CascadeSettings

    def setup(self) -> None:
        if not self.settings.dca:
            raise UsageError("the cascade needs a checkpoint; valid: --set dca=FOLDER")
        super().setup()
        self.dca = load_linker(self.settings.dca, self, top=0)

    def link(self, document: TextDocument) -> list[str | None]:
        return [
            answer["entity"]
            if answer["entity"] and answer["confidence"] >= self.settings.threshold
            else self.choose(document, mention)
            for mention, answer in zip(document.mentions, self.dca(document), strict=True)
        ]
