"""Where a run's dialogues, word vectors and first weights come from."""

from dataclasses import dataclass, replace
from pathlib import Path

from jaxdial.dialogues import CONVAI2
from jaxdial.models.loading import is_remote
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import only_with

BUNDLED = "bundled"


@dataclass(frozen=True)
class TrainingSources:
    """Where a run's data is. A checkpoint stores it, so every field needs a default.

    Attributes:
        dataset: A data set's name or path. With neither this nor `train`, it is ConvAI2.
        train: A dialogue file to train on instead.
        valid: A dialogue file to validate on.
        glove: `840B`, a file of vectors, or None.
        dataset_config: The data set's configuration.
        split: The part of the data set to train on, as `datasets` writes it.
        valid_split: The part of it to validate on.
        encoding: That of `train` and `valid`, if it is not UTF-8.
        init: The model to start from: `bundled`, a folder, or a name on the Hub.
        in_memory: Whether the training dialogues were passed from Python.
    """

    dataset: str | None = None
    train: Path | None = None
    valid: Path | None = None
    glove: str | None = None
    dataset_config: str | None = None
    split: str | None = None
    valid_split: str | None = None
    encoding: str | None = None
    init: str | None = None
    in_memory: bool = False

    @property
    def model(self) -> str | None:
        """`init` as `load` takes it."""
        return None if self.init == BUNDLED and not Path(BUNDLED).is_dir() else self.init

    @property
    def is_convai2(self) -> bool:
        """Whether the training data is the paper's."""
        return not (self.train or self.in_memory) and self.dataset in (None, CONVAI2)

    @property
    def names(self) -> tuple[str | None, ...]:
        """What the data is called, wherever it has been moved."""
        files = (
            Path(name).name if name else None for name in (self.train or self.dataset, self.valid)
        )
        return *files, self.dataset_config, self.split, self.valid_split

    def checked(self, preset: str | None, resume: bool) -> "TrainingSources":
        """These sources as a user gave them, checked, and with the GloVe vectors that they mean.

        Args:
            preset: The run's, if one was named. The paper's run takes GloVe without being asked.
            resume: Whether the run may have files of its own already.
        """
        train, valid = self.train or self.in_memory, self.valid
        if self.dataset and train:
            raise JaxdialError("--dataset and --train both name training data. Pass one of them.")
        part = {"dataset_config": self.dataset_config, "split": self.split}
        only_with("--dataset, not --train", not train, **part)
        only_with(
            "--dataset, not --train or --valid", not (train or valid), valid_split=self.valid_split
        )
        only_with("--train or --valid", self.train or valid or resume, encoding=self.encoding)
        only_with("a new LSTM, not --init", not self.init, glove=self.glove)
        if self.glove is not None:
            named = {"none": None, "840b": "840B"}
            return replace(self, glove=named.get(self.glove.lower(), self.glove))
        papers_run = self.is_convai2 and not self.init and preset in (None, "paper")
        return replace(self, glove="840B" if papers_run else None)

    def absolute(self) -> "TrainingSources":
        """The same sources, as a resumed run finds them from any working directory."""
        local = self.dataset and self.dataset != CONVAI2 and Path(self.dataset).exists()
        return replace(
            self,
            dataset=str(Path(self.dataset).absolute()) if self.dataset and local else self.dataset,
            train=self.train and self.train.absolute(),
            valid=self.valid and self.valid.absolute(),
            init=_absolute(self.model) if self.model else self.init,
        )

    def with_dialogues_of(self, given: "TrainingSources") -> "TrainingSources":
        """These sources, with whatever `given` says of the training and validation data."""
        kept = self
        if given.dataset or given.train:
            kept = replace(kept, in_memory=False)
        if given.dataset:
            kept = replace(kept, train=None)
        if given.train:
            kept = replace(kept, dataset=None, dataset_config=None, split=None, valid_split=None)
        if given.valid or given.valid_split:
            kept = replace(kept, valid=None, valid_split=None)
        changes = {name: value for name, value in vars(given).items() if value and name != "glove"}
        return replace(kept, **changes)


def _absolute(model: str) -> str:
    return model if is_remote(model) else str(Path(model).expanduser().absolute())
