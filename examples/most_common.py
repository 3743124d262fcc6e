"""The smallest linker that reads text: --methods most_common:MostCommon, from this folder."""

from dcabench import TextDocument, TextLinker


class MostCommon(TextLinker):
    def link(self, document: TextDocument) -> list[str | None]:
        return [m.candidates[0].id if m.candidates else None for m in document.mentions]
