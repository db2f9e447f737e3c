"""`open_table`: with a schema that is inferred from the table, or with that of `like=`."""

from dataclasses import replace

from rowfeed.schema.decoder import Decoder
from rowfeed.schema.infer.drafting import check_one_hot, draft_schema, judge_roles
from rowfeed.schema.infer.options import ColumnChoices, column_options
from rowfeed.schema.schema import Schema
from rowfeed.storage.path_list import FileRoot
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening.alike import open_alike
from rowfeed.table.opening.steps import Opening, spelling_choices
from rowfeed.table.opening.warnings import gap_warning, label_warnings, role_warnings
from rowfeed.table.refitting import Refit, fitted
from rowfeed.table.source import TableSource
from rowfeed.table.table import TableFiles


def open_table(
    files: TableFiles,
    choices: ColumnChoices,
    like: Schema | None,
    on_error: OnError,
    root: FileRoot | None = None,
) -> TableSource:
    """The paths in a column of pictures or clips start from `root`."""
    with Opening(files, on_error, root) as opening:
        source = _open_fresh(opening, choices) if like is None else open_alike(opening, like, choices)
        if not choices.get("missing"):
            opening.warnings.append(gap_warning(files.name, source.decoder.schema, opening.facts))
    return replace(source, spelled_by=spelling_choices(choices))


def _open_fresh(opening: Opening, choices: ColumnChoices) -> TableSource:
    files, positions = opening.files, opening.positions
    options = opening.scan_for(column_options(choices, opening.columns))
    media = Decoder(Schema(features=options.media), positions, opening.root)
    options = replace(options, media=[*opening.with_mask_judged(media, is_like=False).schema.features])
    roles = judge_roles(options, opening.facts, files.spelling, is_indexed=not files.is_sample)
    draft = opening.drafted(lambda tell: draft_schema(roles, options, opening.facts, files.spelling, tell))
    schema = fitted(draft, opening.facts, options.limits)
    check_one_hot(schema)
    opening.warnings += role_warnings(files.name, roles, options, opening.facts, opening.doubts)
    opening.warnings += label_warnings(schema, options, opening.facts, opening.table, opening.good)
    used = set(schema.used_columns)
    requests = {name: request for name, request in opening.request.requests.items() if name in used}
    requests |= {name: requests[name]._replace(most_values=0) for name in options.labels}
    source = opening.source(Decoder(schema, positions, opening.root), roles)
    if not any(feature.uses_statistics(opening.facts) for feature in schema.features):
        return source
    whole = {name: opening.facts[name] for name in requests}
    return replace(source, refit=Refit(opening.request.of(requests), options.limits, whole))
