"""What `validate` and `calibrate` need to know about one kind of measurement table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from explorer.catalog.entries import Catalog
from explorer.cluster.claims import Claim
from explorer.cluster.figures import Figures
from explorer.model.arrays import Array
from explorer.readers.tables import Row
from explorer.schema.designs import Designs
from explorer.validation.rows import Reader

Place = tuple[str, str, str]  # a figure of the catalogue: kind, entry and field


class Case(NamedTuple):
    """A row that can be predicted."""

    inputs: Any  # whatever the kind's `predict` needs
    group: str  # cross-validation leaves out all the cases of a group together
    labels: Mapping[str, str]  # the report's breakdowns, such as {"accelerator": "b200"}
    noise: float = 0.05  # the usual error of such a row, in log units; a fit trusts it accordingly
    error: str = (
        ""  # the entry of the catalogue's kind `error` that such rows size; with none, they are no evidence
    )
    fitted: bool = True  # if not, it is only ever a check
    given: tuple[str, ...] = ()  # measures that its inputs settle, so that meeting them proves nothing
    assumptions: tuple[str, ...] = ()  # what stands in for cells that the row leaves blank


class Measure(NamedTuple):
    """A measured column, and the added column that predicts it."""

    column: str
    predicted: str
    fitted: bool = True
    spread: bool = False  # whether `predicted` also gets _p10 and _p90
    noise: float = 1.0  # its usual error, as a multiple of the row's

    @property
    def ends(self) -> tuple[str, ...]:
        return (f"{self.predicted}_p10", f"{self.predicted}_p90") if self.spread else ()


class Constant(NamedTuple):
    """One number that a fit moves, in the catalogue's unit. All its places take the same value."""

    places: tuple[Place, ...]
    prior: float  # the belief before any measurement; a user's fit starts from the shipped value instead
    spread: float  # the standard deviation of that belief
    low: float
    high: float
    settled: float = 1.0  # the share of `spread` that a user's fit keeps, given the published runs


class Tie(NamedTuple):
    """Two constants stray from their priors together; or, if `ordered`, the first is not above the second."""

    first: Place
    second: Place
    spread: float
    ordered: bool = False


class Outcome(NamedTuple):
    """A case beside its row, for a kind's further checks."""

    row: Row
    case: Case
    measured: Mapping[str, float]  # without the blank ones
    predicted: Mapping[str, Any]


class Kind(NamedTuple):
    name: str
    marks: tuple[str, ...]  # columns that only this kind has; a table is of the kind whose marks it has most
    required: tuple[str, ...]
    optional: tuple[str, ...]  # every other column that it knows, but for the measured ones and the notes
    measures: tuple[Measure, ...]  # the first is the headline
    added: tuple[str, ...]  # the columns of `--out`, in order

    # Raises InputError for a row that cannot be predicted. It must not read a measured column.
    case: Callable[[Row, Reader], Case]

    # From the cases' inputs to the added columns, without the quantiles. An array broadcasts to (cases, n):
    # under draws, or in a fit, figures are rows of n values. NaN is a blank cell.
    predict: Callable[[Figures, Sequence[Any]], dict[str, Array]]

    # All that can be fitted. A user's fit leaves out those that no row responds to.
    constants: Callable[[Catalog], tuple[list[Constant], list[Tie]]]

    # Figures beyond the errors of the measures: a title, and then names and values.
    checks: Callable[[Sequence[Outcome]], dict[str, dict[str, float]]] = lambda outcomes: {}

    # For a kind that is made of others, and so may have their marks too.
    one_mark_tells: bool = False

    # Whether `--out` has the column `assumptions`.
    assumes: bool = False

    # The columns in which runs on two accelerators agree, if they are of one job.
    job: tuple[str, ...] = ()

    # If above 0, a fit also minds the accelerators' errors against each other, with this much less noise.
    ratio_trust: float = 0.0

    # What the cases' predictions lean on, for a kind whose runs size the model's error.
    claim: Callable[[Catalog, Sequence[Any]], tuple[Designs, Claim]] | None = None
