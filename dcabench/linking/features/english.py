"""Which words of an English context say something about its topic."""

import re

# Closed word classes, written for this project.
_CLASSES = {
    "determiners": "a all an another any both each either enough every few fewer least less many "
    "more most much neither no none other others own same several some such that the these this "
    "those",
    "pronouns": "anybody anyone anything everybody everyone everything he her hers herself him "
    "himself his it its itself me mine my myself nobody nothing one ones our ours ourselves she "
    "somebody someone something their theirs them themselves they us we you your yours yourself "
    "yourselves",
    "question words": "how what whatever when whenever where whereas whereby wherever whether "
    "which whichever who whoever whom whose why",
    "prepositions": "about above across after against along amid among around as at before behind "
    "below beneath beside besides between beyond by despite down during except for from in inside "
    "into near of off on onto out outside over per since through throughout till to toward "
    "towards under until up upon via with within without",
    "conjunctions": "although and because but if nor or so than though unless while yet",
    "auxiliaries": "am are be been being can cannot could did do does doing done had has have "
    "having is may might must ought shall should was were will would",
    "clitics": "'d 'll 'm 're 's 've n't",
    "adverbs": "again almost already also always else even ever hence here however instead just "
    "never not now often once only otherwise perhaps quite rather sometimes still then there "
    "therefore thus together too very",
}
STOP_WORDS = frozenset(" ".join(_CLASSES.values()).split())
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*")


def is_content_word(token: str) -> bool:
    return len(token) > 1 and token.lower() not in STOP_WORDS and not _NUMBER.fullmatch(token)
