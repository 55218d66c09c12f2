"""Read an LMS's bulk download, whose file names or manifest identify the students."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from statistics import median_low
from typing import Any

lazy import yaml

from hw3_autograder.errors import ImportRejectedError
from hw3_autograder.ingest.collection import Collection, Submission
from hw3_autograder.ingest.entries import MB, Entry, group_by_top_name, normalize_name
from hw3_autograder.ingest.notebook_selection import may_be_submission
from hw3_autograder.lms import formats
from hw3_autograder.lms.formats import CANVAS, DownloadFormat
from hw3_autograder.lms.identity import Identity
from hw3_autograder.lms.questions import Choice, InputRequiredError

MAX_MANIFEST_BYTES = 2000 * MB
#: Canvas numbers files in sequence, so the IDs in one download are within this factor.
FILE_ID_SPREAD = 2
RESULTS_KEY = re.compile(rb"  :?(?:results|history):")
SUBMISSION_KEY = re.compile(rb"(?:  )?[^\s-]|---")

type Matches = dict[Entry, re.Match[str]]


def detect_format(entries: list[Entry]) -> DownloadFormat | None:
    """Return the format that fits the most top-level names, unless too many submissions differ."""
    samples = [group[0] for group in group_by_top_name(entries).values()]
    candidates = ((form, _match_names(form.pattern, samples)) for form in formats.DOWNLOAD_FORMATS)
    best, matches = max(candidates, key=lambda pair: len(pair[1]))
    others = [entry for entry in samples if entry not in matches and entry.path != "index.html"]
    required_count = sum(map(may_be_submission, others)) / 4
    if best is CANVAS:
        # A plain name may fit by chance. A number that many people share is not an ID.
        required_count *= 4
        for number in ("id", "serial"):
            pairs = {(match[number], match["name"]) for match in matches.values() if match[number]}
            if len(pairs) > 1.5 * len({value for value, _ in pairs}):
                return None
    return best if matches and len(matches) >= required_count else None


def _match_names(pattern: re.Pattern[str], entries: list[Entry]) -> Matches:
    return {entry: match for entry in entries if (match := pattern.fullmatch(entry.path))}


def read_named_uploads(
    download_format: DownloadFormat,
    entries: list[Entry],
    collection: Collection,
    known_students: Container[str],
    name_format: str,
) -> list[Submission]:
    """Return an upload for each ID, name and time that the paths of `entries` contain."""
    matches = _match_names(download_format.pattern, entries)
    if download_format is CANVAS:
        matches |= _resolve_canvas_groups(matches, name_format)
    groups: dict[tuple[str | None, ...], Matches] = defaultdict(dict)
    for entry, match in matches.items():
        groups[tuple(map(match.groupdict().get, ("id", "name", "time")))][entry] = match
    uploads = [_build_upload(download_format, group, collection) for group in groups.values()]
    unmatched = [entry for entry in entries if entry not in matches]
    if download_format is formats.BLACKBOARD:
        unmatched = _apply_receipts(uploads, list(groups.values()), unmatched, known_students)
    else:
        _separate_shared_ids(uploads)
    for entry in unmatched:
        if download_format is formats.BRIGHTSPACE and entry.path == "index.html":
            collection.skipped.append((entry.path, "Brightspace's index of the download"))
        else:
            lms = download_format.lms.title()
            collection.skip_entry(entry, f"not named as {lms} names a student's file")
    return uploads


def _resolve_canvas_groups(matches: Matches, name_format: str) -> Matches:
    """Return the right parse of each name like team_7_313_9003_hw3.ipynb, or else ask for it.

    That is the file hw3.ipynb of user 313 in the group team_7, or 9003_hw3.ipynb of user 7.
    """
    group_matches = _match_names(formats.CANVAS_NUMBERED_GROUP, list(matches))
    certain = (match for entry, match in matches.items() if entry not in group_matches)
    median_id = median_low([int(match["serial"]) for match in certain if match["serial"]] or [0])
    low_id, high_id = median_id / FILE_ID_SPREAD, median_id * FILE_ID_SPREAD
    # If every name is one word and a number, as in team_1, team_2 and team_3, they are groups.
    users = {(match["name"], match["id"]) for match in matches.values()}
    if len(users) >= 3 and len({name for name, _ in users}) == 1:
        name_format = name_format or "canvas-groups"
    resolved = {}
    for entry, group_match in group_matches.items():
        parses = {"canvas": matches[entry], "canvas-groups": group_match}
        plausible = [  # a text entry has no file ID
            match
            for match in parses.values()
            if not match["serial"] or low_id <= int(match["serial"]) <= high_id
        ]
        if len(plausible) != 1 and name_format not in parses:
            raise _build_canvas_question(entry, parses)
        resolved[entry] = plausible[0] if len(plausible) == 1 else parses[name_format]
    return resolved


def _build_canvas_question(entry: Entry, parses: dict[str, re.Match[str]]) -> InputRequiredError:
    template = "{name} (Canvas user {id}) submitted {file}"
    labels = {key: template.format_map(match.groupdict()) for key, match in parses.items()}
    return InputRequiredError(
        f"Nothing was graded, because the name {entry.path} fits two Canvas users. The answer"
        " applies to all such names in the download.",
        [Choice(label, {"name_format": key}) for key, label in labels.items()],
        hint=" ".join(f"If {label}, add --name-format {key}." for key, label in labels.items()),
    )


def _build_upload(form: DownloadFormat, group: Matches, collection: Collection) -> Submission:
    main_entry = max(group, key=lambda entry: entry.suffix in (".ipynb", ".zip"))
    fields = defaultdict(str, group[main_entry].groupdict(""))
    ids = {kind: fields[key] for kind, key in [(form.id_kind, "id"), ("sid", "sid")] if fields[key]}
    # The name is no part of the student's ID, because it can change between two downloads.
    prefix = f"{form.id_kind}-" if form.id_kind in formats.INTERNAL_IDS else ""
    upload = Submission(
        prefix + (fields["id"] or fields["name"]),
        Identity(form.lms, fields["name"], ids, main_entry.path),
        [entry.with_path(match["file"]) for entry, match in group.items() if match["file"]],
        marked_late=any(match.groupdict().get("late") for match in group.values()),
        serial=max(int(match.groupdict().get("serial") or 0) for match in group.values()),
    )
    if fields["time"]:
        text = formats.BRIGHTSPACE_CLOCK.sub(r"\1:\2", fields["time"])
        collection.set_time(upload, text, form.time_format)
    return upload


def _separate_shared_ids(uploads: list[Submission]) -> None:
    """Append the name to each ID that several names share, such as a group's and a user's."""
    names = defaultdict(set)
    for upload in uploads:
        names[upload.student].add(upload.identity.name)
    for upload in uploads:
        if len(names[upload.student]) > 1:
            upload.notes += (f"another name in the download also has the ID {upload.student}",)
            upload.student += f" {upload.identity.name}"


def _apply_receipts(
    uploads: list[Submission], groups: list[Matches], unmatched: list[Entry], known: Container[str]
) -> list[Entry]:
    """Read usernames and renamed files from Blackboard's receipts. Return the remaining entries."""
    receipts = [
        "\n".join(line for file in group if not group[file]["file"] for line in file.read_lines())
        for group in groups
    ]
    # Each student is still TITLE_USERNAME, and both parts may contain underscores.
    stems = [upload.student for upload in uploads]
    people = {
        stem: match
        for stem, receipt in zip(stems, receipts, strict=True)
        if (match := formats.RECEIPT_OWNER.match(receipt[:500].lstrip()))
        if stem.endswith("_" + match["username"])
    }
    titles = Counter(stem.removesuffix(match["username"]) for stem, match in people.items())
    prefixes = [stems[0][: match.end()] for match in re.finditer("_", stems[0])]
    shared = [prefix for prefix in prefixes if all(stem.startswith(prefix) for stem in stems)]
    title = max(titles, key=titles.__getitem__, default=max(shared, default=""))
    claims = defaultdict(list)
    for upload, stem, receipt in zip(uploads, stems, receipts, strict=True):
        suffixes = [stem[match.end() :] for match in re.finditer("_", stem)]
        known_suffixes = [suffix for suffix in suffixes if suffix in known and not titles]
        person = people.get(stem) or {"name": "", "username": ""}
        upload.student = person["username"] or next(iter(known_suffixes), stem.removeprefix(title))
        ids = {"username": upload.student}
        upload.identity = replace(upload.identity, name=person["name"], ids=ids)
        for match in formats.RECEIPT_FILE.finditer(receipt if unmatched else ""):
            claims[match["entry"]].append((upload, match["file"]))
    for entry in unmatched:
        if len(claims[entry.path]) == 1:
            [(upload, original_name)] = claims[entry.path]
            upload.files.append(entry.with_path(original_name))
    return [entry for entry in unmatched if len(claims[entry.path]) != 1]


def find_manifest(entries: list[Entry]) -> Entry | None:
    return next((entry for entry in entries if entry.path == "submission_metadata.yml"), None)


def read_manifest_uploads(
    manifest: Entry, entries: list[Entry], collection: Collection
) -> list[Submission]:
    """Return an upload for each submitter in the manifest of Gradescope's export."""
    directories = group_by_top_name(entry for entry in entries if entry is not manifest)
    uploads = []
    for key, record in _load_manifest(manifest).items():
        submitters = filter(None, map(_normalize_fields, record.get("submitters", [])))
        members = [_build_identity(key, fields) for fields in submitters]
        files = [
            entry.with_path(entry.path.partition("/")[2] or key)
            for entry in (directories.pop(key, []) if members else [])
            if entry.path != key + "/"
        ]
        for member in members:
            owner = member.ids.get("email") or member.ids.get("sid") or f"{member.name} {key}"
            uploads.append(upload := Submission(owner, member, files))
            collection.set_time(upload, str(record.get("created_at", "")))
            if len(members) > 1:
                upload.notes += ("group work: " + ", ".join(other.name for other in members),)
    for entry in (entry for group in directories.values() for entry in group):
        collection.skip_entry(entry, f"{manifest.name} names no student for it")
    return uploads


def _normalize_fields(fields: Any) -> dict[str, Any]:
    """Return a mapping without its null values, and without Ruby's colon before each key."""
    items = fields.items() if isinstance(fields, dict) else ()
    return {key.lstrip(":"): value for key, value in items if value not in ("", "~", "null")}


def _build_identity(key: str, fields: dict[str, Any]) -> Identity:
    name, email, sid = (str(fields.get(field, "")).strip() for field in ("name", "email", "sid"))
    ids = {kind: value for kind, value in [("email", email.lower()), ("sid", sid)] if value}
    return Identity("gradescope", normalize_name(name), ids, key)


def _load_manifest(manifest: Entry) -> dict[str, dict[str, Any]]:
    with manifest.open(MAX_MANIFEST_BYTES) as stream:
        data = b"".join(_drop_results(stream))
    # The base loader builds only strings, so a student number keeps its leading zeros.
    try:
        documents = list(yaml.load_all(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        message = f"{manifest.name} is not valid YAML ({problem}). Export it again."
        raise ImportRejectedError(message) from error
    records = (item for document in documents for item in _normalize_fields(document).items())
    return {normalize_name(key): _normalize_fields(record) for key, record in records}


def _drop_results(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Drop the results of past runs, which are nearly all of a manifest, and bare `...` lines."""
    is_in_results = False
    for line in (line for line in lines if line.rstrip() != b"..."):
        if SUBMISSION_KEY.match(line):
            is_in_results = bool(RESULTS_KEY.match(line))
        if not is_in_results:
            yield line
