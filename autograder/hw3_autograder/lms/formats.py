"""How each LMS names the files of its bulk download, and the known headings of grade files."""

import re
from typing import NamedTuple


class DownloadFormat(NamedTuple):
    """The groups `id` and `name` of `pattern` identify the student, and `file` is their file name.

    Some patterns also have `sid`, `time`, `late`, or a `serial` that increases with each upload.
    """

    lms: str
    id_kind: str
    pattern: re.Pattern[str]
    time_format: str = ""


# Canvas removes punctuation, and any number between two underscores, from a name.
_CANVAS_NAME = r"(?:(?!_\d+_)[^/@.])*?"
_CANVAS_IDS = r"(?P<id>[1-9]\d*)_(?:(?P<serial>[1-9]\d*)_|(?=(?:text|link)\.html))(?P<file>.*)"
CANVAS = DownloadFormat(
    "canvas",
    "canvas",
    re.compile(
        # A group may be named HW3, but a short number or a date is then no ID of a Canvas file.
        r"(?!(?i:hw)\d+_\d+_(?:\d{1,4}|20\d\d[01]\d[0-3]\d)_)"
        rf"(?P<name>{_CANVAS_NAME}(?:_\d+)??)(?P<late>[-_](?i:late))?_"
        r"(?!20\d\d_[01]?\d_[0-3]?\d\D)" + _CANVAS_IDS  # not a date in a plain file's name
    ),
)
#: The second parse of a Canvas name, in which the first number ends a group's name.
CANVAS_NUMBERED_GROUP = re.compile(rf"(?P<name>{_CANVAS_NAME}(?<!_LATE)_[1-9]\d*)_{_CANVAS_IDS}")
CANVAS_ANONYMOUS = DownloadFormat(
    "canvas",
    "canvas-anonymous",
    re.compile(r"(?P<late>(?i:late)_)?anon_(?P<id>[^\W_]+)_(?:\d+_|(?=text\.|link\.))(?P<file>.*)"),
)
MOODLE = DownloadFormat(
    "moodle",
    "moodle",
    re.compile(
        r"(?P<name>[^/]+?)(?:_(?P<id>\d+))?"
        r"(?:_assignsubmission_[a-z\d]+|(?<=\d)_(?:file|onlinetext)(?=_?/))[_/]/?(?P<file>.*)"
    ),
)
BLACKBOARD = DownloadFormat(
    "blackboard",
    "username",
    re.compile(  # `id` is the assignment's title and the username, which the receipt separates
        r"(?P<id>[^/_]*_[^/]+?)_[^\W\d_]+_(?P<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<file>.*))"
    ),
    "%Y-%m-%d-%H-%M-%S",
)
# A Blackboard receipt, in any language: its first line, and the two lines about each file.
RECEIPT_OWNER = re.compile(r"[^:\n]*:\s*(?P<name>.*?)\s*\((?P<username>[^()\n]+)\)\s*$", re.M)
RECEIPT_FILE = re.compile(r"^\t[^:\n]*: (?P<file>.+?)\n\t[^:\n]*: (?P<entry>.+)$", re.M)
BRIGHTSPACE = DownloadFormat(
    "brightspace",
    "brightspace",
    re.compile(
        r"(?P<id>\d+)(?:-\d+)? - (?:(?P<sid>[A-Za-z]{0,3}\d{4,})[ _-]+)?(?P<name>[^/]+?) ?- "
        r"(?P<time>(?:(?! - )[^/]){0,24}?\d{4}(?:(?! - )[^/]){1,24}?)(?: - |/)(?P<file>.*)"
    ),
    "%b %d, %Y %I:%M %p",
)
#: Brightspace writes 9:07 as 907. The groups are the hour and the minute.
BRIGHTSPACE_CLOCK = re.compile(r"(?<=\s)(\d\d?)[_h]?(\d\d)(?=\s*(?:[AaPp]\.?\s?[Mm]\.?)?$)")
PRAIRIELEARN = DownloadFormat(
    "prairielearn", "email", re.compile(r"(?P<id>[^/@]+@[^/_]+)_\d*_[^/]+_\d+_(?P<file>.+)")
)
#: Of two formats that fit equally well, the earlier and more specific one is selected.
DOWNLOAD_FORMATS = (BLACKBOARD, MOODLE, BRIGHTSPACE, PRAIRIELEARN, CANVAS_ANONYMOUS, CANVAS)

#: These IDs are valid inside one LMS only, and may equal another person's student number.
INTERNAL_IDS = frozenset({"canvas", "canvas-anonymous", "moodle", "brightspace"})


def _compile_words(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


# Headings are compared in lower case, without accents, spaces or punctuation.
# The keys are the roles of the columns that describe a person. "id" is an ID of no stated kind.
PERSON_COLUMNS = {
    "canvas": _compile_words("canvas(?:user)?id"),
    "sid": _compile_words(
        "sisuserid integrationid orgdefinedid sid uid uin uni idnumber idnummer"
        " student(?:id|number|no|nr)(?:number)? matrikel(?:nummer|nr) matricule?a?"
        " (?:numero|no?)(?:d)?etudiant"
    ),
    "username": _compile_words(
        "sisloginid user(?:name)? login(?:id|name)? netid benutzername anmeldename"
        " nomdutilisateur nombredeusuario gebruikersnaam"
    ),
    "email": _compile_words(
        "(?:student)?e?mail(?:add?ress?e?)? (?:adresse(?:de)?)?courriel"
        " (?:direccionde)?correo(?:electronico)?"
    ),
    "id": _compile_words("id userid identifier identifiant identificador"),
    "id or name": _compile_words("students? etudiant estudiante"),
    "name": _compile_words(
        "(?:full|student|sortable)?name vollstandigername nomcomplet nombrecompleto"
        " nomecompleto volledigenaam naam nom nombre nome"
    ),
    "first name": _compile_words("first(?:name)? givenname forename vorname prenom voornaam"),
    "last name": _compile_words(
        "last(?:name)? surname familyname nachname nomdefamille apellidos? achternaam cognome"
    ),
    "group": _compile_words("group gruppe groupe grupo gruppo groep"),
}
# Columns other than names that hold text typed by students.
STUDENT_TEXT_COLUMN = _compile_words("onlinetext submissioncomments")
# What an LMS adds after the title of a column.
HEADING_NOTE = re.compile(
    r"(?:(\[[^][]*\]) ?)?\|\d+$"  # Blackboard: [Total Pts: 50 Score] |918273
    r"|(<[^<>]*>)$"  # Brightspace: <Numeric MaxPoints:50 Category:Labs>
    r"|(\(\d+\))$"  # Canvas: (61234)
)
CANVAS_COLUMN = re.compile(r"SIS (?:User|Login) ID|.* \(\d+\)", re.I)
BLACKBOARD_COLUMN = re.compile(r".*\|\d+")
BRIGHTSPACE_COLUMN = re.compile(r"End-of-Line Indicator|OrgDefinedId|.*<[^<>]*:[^<>]*>", re.I)

HOMEWORK_COLUMN = re.compile(
    r"(?<![a-z])(?:hw|home ?work|assignment)[\s_#.-]*0?3(?![.,]?\d)|word ?2 ?vec", re.I
)
OTHER_WORK_COLUMN = re.compile(
    r"(?:hw|home ?work|assignment|lab)\W*\d|\b(?:quiz|exam)(?![a-z])", re.I
)
GRADE_COLUMN = _compile_words(
    "grade score points marks? bewertung note calificacion nota cijfer valutazione punkte"
)
# Columns about the homework that do not hold its points.
NOT_POINTS = re.compile(
    r"(?:current|final) (?:score|points|grade)|grade symbol|text grade|scheme symbol|subtotal"
    r"|weighted grade|feedback|comment|notes|max points$|submission time|lateness",
    re.I,
)
MAXIMUM_COLUMN = _compile_words("max.* outof")
LAYOUT_CELL = _compile_words("muted manualposting")  # in a row that Canvas adds for its own use
EXCUSED = _compile_words("ex excused exempt")

# The headings of a column of submission times. An earlier pattern is preferred.
TIME_COLUMNS = (
    _compile_words("lastmodifiedsubmission"),
    _compile_words(
        "(?:date|time)?submitted(?:at|on|time|date)? submission(?:date|time)+ timestamp"
        " handedin turnedin received date(?:and)?time when abgabe"
    ),
)
DATE_COLUMN = _compile_words("date day datum fecha")
CLOCK_COLUMN = _compile_words("time uhrzeit zeit heure hora")


def split_heading(heading: str) -> tuple[str, str]:
    """Return the title of `heading`, and the note in brackets that an LMS appended."""
    if match := HEADING_NOTE.search(heading):
        return heading[: match.start()].strip(), "".join(match.groups(""))
    return heading, ""
