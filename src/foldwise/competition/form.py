"""The submission's form, from the sample, the target and --metric."""

from collections.abc import Sequence
from dataclasses import replace

from foldwise.competition.sample import Sample, plain
from foldwise.competition.tags import BRACKETS, likeliest_separator
from foldwise.competition.targets import Target
from foldwise.competition.tasks import unsupported
from foldwise.errors import UserError
from foldwise.metrics import LONGEST_RANKING, Kind, Metric
from foldwise.names import listing, number
from foldwise.submission import SubmissionForm


def default_form(target: Target, classes: Sequence[str], metric: Metric | None) -> SubmissionForm:
    """With no sample: labels where the metric judges labels, else a probability per class."""
    if not target.columns and metric and metric.judges_labels:
        if target.kind == "tags":
            return SubmissionForm("tags", ("id", "labels"), "id", separator=_separator(target, classes, ()))
        return SubmissionForm("top-k" if metric.top > 1 else "label", ("id", "label"), "id", top=metric.top)
    columns, id_column = target.columns or tuple(classes), "id"
    while id_column in columns:
        id_column = f"image_{id_column}"
    return _with_columns(target, (id_column, *columns), id_column, columns, metric)


def form_of_sample(
    sample: Sample,
    target: Target,
    classes: Sequence[str],
    positive: str | None,
    metric: Metric | None,
    notes: list[str],
) -> SubmissionForm:
    header = tuple(column for column in sample.table.header if column in (sample.id_column, *sample.answers))
    if sample.remarks:
        notes.append(f"Left out of the submission, as remarks: {listing(sample.remarks)} in {sample.name}")
    if not sample.answers:
        raise UserError(f"{sample.name} has only one column, {header[0]}. Name the sample submission with --sample.")
    if len(sample.answers) == len(target.columns) == 1:
        return _with_columns(target, header, sample.id_column, target.columns, metric)
    if len(sample.answers) > 1 or target.columns:
        form = _with_columns(target, header, sample.id_column, _column_classes(sample, target, classes), metric)
        if sample.long is None:
            return form
        long = replace(
            form, header=sample.long.header, row_pattern=sample.long.pattern, row_targets=tuple(sample.answers)
        )
        return replace(long, row_order=sample.long.row_ids)
    if target.kind == "tags":
        return SubmissionForm("tags", header, sample.id_column, separator=_separator(target, classes, sample.cells))
    return _one_column_form(sample, header, classes, positive, metric, notes)


def assumed_metric(form: SubmissionForm, kind: Kind) -> str:
    if form.holds_probabilities:
        return "log_loss"
    return f"map{form.top}" if form.kind == "top-k" else {"tags": "micro-f1", "number": "rmse"}.get(kind, "accuracy")


def _with_columns(
    target: Target, header: tuple[str, ...], id_column: str, columns: tuple[str, ...], metric: Metric | None
) -> SubmissionForm:
    if target.columns:
        return SubmissionForm("numbers" if target.kind == "number" else "targets", header, id_column, columns)
    decided = target.kind == "tags" and metric is not None and metric.judges_labels
    return SubmissionForm("indicators" if decided else "columns", header, id_column, columns)


def _separator(target: Target, tags: Sequence[str], examples: Sequence[str] | set[str]) -> str:
    """The sample's, else the training table's, else one that no tag holds."""
    shown = [likeliest_separator(examples)] if any(set(cell) & set(" |;,") for cell in examples) else []
    free = (mark for mark in (*shown, target.separator, *" ;|") if not any(mark in tag for tag in tags))
    return next((mark for mark in free if mark != BRACKETS), ",")


def _one_column_form(
    sample: Sample,
    header: tuple[str, ...],
    classes: Sequence[str],
    positive: str | None,
    metric: Metric | None,
    notes: list[str],
) -> SubmissionForm:
    cells, known = sample.cells, set(map(plain, classes))
    unknown = sorted(cell for cell in cells if plain(cell) not in known)
    ranked = max((len(cell.split()) for cell in unknown), default=1)
    if ranked > 1 or (metric and metric.top > 1):
        _check_rankable(sample, classes, ranked)
        if unknown and not known & sample.labels:
            notes.append(_placeholders(sample, unknown))
        return SubmissionForm(
            "top-k", header, sample.id_column, top=metric.top if metric and metric.top > 1 else ranked
        )
    if len(classes) == 2 and all(0 <= _value(cell) <= 1 for cell in cells):
        return _two_class_form(sample, header, classes, positive, metric)
    is_scored = metric is not None and not metric.judges_labels and bool(unknown)
    if numbers := [cell for cell in unknown if _value(cell) % 1 > 0 or (is_scored and number(cell) is not None)]:
        raise UserError(
            f"{sample.name} asks for one number such as {numbers[0]}, but the labels have {len(classes):,} classes "
            f"({listing(classes)}). Name what it stands for with --label-column, or give a table of it with --labels."
        )
    are_codes = all(number(name) is not None for name in (*classes, *unknown))
    if len(unknown) > 1 and len(unknown) == len(cells) and not (are_codes and len(classes) > 2):
        raise UserError(
            f"{sample.name} has labels ({listing(unknown, 3)}) that are not among the training labels "
            f"({listing(classes, 3)}). Name the column that spells them so with --label-column."
        )
    if unknown:
        notes.append(_placeholders(sample, unknown))
    return SubmissionForm("label", header, sample.id_column)


def _placeholders(sample: Sample, cells: Sequence[str]) -> str:
    return f"Taken as a placeholder, as it is no training label: {listing(cells)} in {sample.name}"


def _value(cell: str) -> float:
    value = number(cell)
    return float("nan") if value is None else value


def _check_rankable(sample: Sample, classes: Sequence[str], ranked: int) -> None:
    if ranked > LONGEST_RANKING:
        raise unsupported("a retrieval task", f"{sample.name} has {ranked} answers in a cell")
    if spaced := [name for name in classes if len(name.split()) > 1]:
        raise UserError(
            f"{sample.name} or --metric asks for several labels with spaces between, but labels such as "
            f"{spaced[0]!r} hold spaces themselves. Check --label-column, --target and --metric."
        )


def _column_classes(sample: Sample, target: Target, classes: Sequence[str]) -> tuple[str, ...]:
    """The class or target behind each column. A class that no training image has keeps its column's name."""
    names = target.columns or classes
    found = sample.classes_by_column(names)
    matched = set(found.values())
    unmatched, spare = [n for n in names if n not in matched], [c for c in sample.answers if c not in found]
    if unmatched or (spare and target.columns):
        faults = [f"{sample.name} has no column for the training labels {listing(unmatched)}"] * bool(unmatched)
        faults += [f"no training image is labelled {listing(spare)}, which {sample.name} asks for"] * bool(spare)
        raise UserError(
            f"The labels and the sample differ: {', and '.join(faults)}. Check --label-column and --sample."
        )
    if worded := [column for column in spare if number(sample.table.columns[column][0] or "0") is None]:
        raise UserError(f"{sample.name} has a column {worded[0]} that is neither the id nor a class. Check --sample.")
    return tuple(found.get(column, column) for column in sample.answers)


def _two_class_form(
    sample: Sample, header: tuple[str, ...], classes: Sequence[str], positive: str | None, metric: Metric | None
) -> SubmissionForm:
    """One column of numbers from 0 to 1, or of nothing."""
    column, cells = sample.answers[0], sample.cells
    numbered = all(number(name) is not None for name in classes)
    # Between the grades 3 and 4, neither is the one whose probability could be meant.
    as_labels = metric.judges_labels if metric else numbered and positive is None and not sample.has_fractions
    if metric is None and not as_labels and not sample.has_fractions:
        raise UserError(
            f"{column} in {sample.name} holds {listing(sorted(cells)) or 'nothing'}, which could be labels or "
            "probabilities. Give the competition's metric: --metric auc or log_loss for probabilities, --metric "
            "accuracy or f1 for labels."
        )
    if as_labels and (not cells or numbered):
        return SubmissionForm("label", header, sample.id_column)
    if positive is None:
        raise UserError(
            f"{column} in {sample.name} could stand for {classes[0]} or for {classes[1]}. "
            "Name the class that 1 means with --positive-class."
        )
    if as_labels:
        spellings = tuple((name, str(int(name == positive))) for name in classes)
        return SubmissionForm("label", header, sample.id_column, spellings=spellings)
    return SubmissionForm("binary", header, sample.id_column, (positive,))
