"""The stage that cleans a batch's transcripts."""

from dataclasses import dataclass

from recordcache.cleaning.normalising import normalise
from recordcache.model.batch import Batch


@dataclass(frozen=True)
class TextCleaning:
    """What is done to transcripts before the rules judge them.

    Attributes:
        tokenizer: The trainer's. `character` needs lower case.
    """

    tokenizer: str


def clean_transcripts(batch: Batch, cleaning: TextCleaning) -> Batch:
    lowercase = cleaning.tokenizer == "character"
    return batch.replacing(transcript=normalise(batch.rows["transcript"], lowercase=lowercase))
