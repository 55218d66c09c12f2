import os
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hw3_autograder.errors import KitError, UnreadableSubmissionError
from hw3_autograder.ingest import collect_submissions, entries, find_notebook
from hw3_autograder.lms.identity import sanitize_name
from hw3_autograder.lms.questions import InputRequiredError
from lms.synthetic_lms import LMS_NAMES, Student, build_download, build_zip, write_files

NOTEBOOK_A, NOTEBOOK_B, NOTEBOOK_C = (b'{"cells": ["Z_1 = %d"]}' % number for number in (1, 2, 3))
SCRATCH = b'{"cells": ["print(1)"]}'
CLASS = {
    Student("Tomás", "Varga", 311): NOTEBOOK_A,
    Student("Tomás", "Varga", 312): NOTEBOOK_B,
    Student("Ife", "Oyelaran", 313): NOTEBOOK_C,
}


def read_or_describe_error(submission):
    try:
        return submission.read()
    except UnreadableSubmissionError as error:
        return str(error)


def collect_path(path, **options):
    """Return the collection, with each student's notebook or error message in `contents`."""
    with collect_submissions(path, **options) as collection:
        collection.by_student = {
            submission.student: submission for submission in collection.submissions
        }
        collection.contents = {
            student: read_or_describe_error(item) for student, item in collection.by_student.items()
        }
    return collection


@pytest.fixture(params=["zip", "directory", "macos zip"])
def collect_files(request, tmp_path):
    """Collect files from a zip, from a directory, or from the zip that macOS makes of that."""

    def collect_files(files, name="download", **options):
        if request.param == "directory":
            return collect_path(write_files(files, tmp_path / name), **options)
        if request.param == "macos zip":
            files = {f"{name}/{path}": data for path, data in files.items()}
            files |= {f"__MACOSX/{name}/._x.ipynb": "x", f"{name}/.DS_Store": "x", f"{name}/": ""}
        (tmp_path / f"{name}.zip").write_bytes(build_zip(files))
        return collect_path(tmp_path / f"{name}.zip", **options)

    return collect_files


@pytest.mark.parametrize("lms", LMS_NAMES)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_each_lms_is_detected_and_namesakes_are_separate(collect_files, lms, is_zipped):
    expected = {
        student: build_zip({"work/hw3.ipynb": data}) if is_zipped else data
        for student, data in CLASS.items()
    }
    collection = collect_files(
        build_download(lms, expected, "mine.zip" if is_zipped else "hw3.ipynb")
    )
    key = {"blackboard": "u_{}", "gradescope": "u_{}@example.org"}.get(lms, lms + "-{}")
    assert collection.contents == {
        key.format(student.number): data for student, data in CLASS.items()
    }
    assert {submission.identity.lms for submission in collection.submissions} == {lms}
    assert not collection.has_unassigned_work
    time = datetime(2032, 10, 12, 13, 5)
    times = {"blackboard": time, "brightspace": time}
    times["gradescope"] = time.replace(microsecond=250000, tzinfo=UTC)
    assert {submission.time for submission in collection.submissions} == {times.get(lms)}


@pytest.mark.parametrize("lms", LMS_NAMES)
def test_student_id_is_stable_when_the_name_changes(collect_files, lms):
    first = collect_files(build_download(lms, CLASS))
    second = collect_files(
        build_download(lms, {Student("Ife", "Brandt", 313): NOTEBOOK_A}, "again.ipynb"), "second"
    )
    [student] = second.contents
    assert (first.contents[student], second.contents[student]) == (NOTEBOOK_C, NOTEBOOK_A)


@pytest.mark.parametrize(
    ("entry", "student", "late"),
    [
        ("vargatomas_LATE_311_9_hw3-1.ipynb", "canvas-311", True),
        ("varga--tomas-late_311_9_hw3.ipynb", "canvas-311", True),
        ("slate_311_9_my_late_1_2_try.ipynb", "canvas-311", False),
        ("LATE_anon_Zk3a9_9_hw3.ipynb", "canvas-anonymous-Zk3a9", True),
        ("Tomas Varga_311_assignsubmission_file_/a/hw3.ipynb", "moodle-311", False),
        ("Tomas Varga_311_assignsubmission_file_hw_1_2_3.ipynb", "moodle-311", False),
        ("Tomas Varga_311_file/hw3.ipynb", "moodle-311", False),
        ("Default group_assignsubmission_file/hw3.ipynb", "moodle-Default group", False),
        ("HW_3_55501_attempt_2032-10-12-13-05-00_hw3.ipynb", "55501", False),
        ("311-7 - Tomas Varga-Li - Oct 2, 2032 1205 AM - a - b.ipynb", "brightspace-311", False),
    ],
)
def test_lms_name_variants(collect_files, entry, student, late):
    collection = collect_files({entry: NOTEBOOK_A})
    assert collection.contents == {student: NOTEBOOK_A}
    assert collection.by_student[student].marked_late == late


@pytest.mark.parametrize(
    "spelling", ["Oct 2, 2032 907 PM", "2 October 2032 9_07 PM", "2 oct. 2032 2107"]
)
def test_brightspace_dates_and_student_numbers(collect_files, spelling):
    [submission] = collect_files(
        {f"311-7 - 002177 Tomas Varga - {spelling}/hw3.ipynb": NOTEBOOK_A}
    ).submissions
    assert submission.time == datetime(2032, 10, 2, 21, 7)
    assert (submission.identity.name, submission.identity.ids["sid"]) == ("Tomas Varga", "002177")


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("1-7 - Ife O - Oct 2, 2032 1005 AM/", "1-7 - Ife O - Oct 2, 2032 105 PM/"),
        ("1-7 - Ife O - Sep 30, 2032 105 PM - ", "1-7 - Ife O - Oct 2, 2032 105 PM - "),
        ("H_ife_attempt_2032-10-02-09-00-00_", "H_ife_attempt_2032-10-02-13-05-00_"),
    ],
)
def test_latest_attempt_is_selected(collect_files, early, late):
    collection = collect_files({late + "hw3.ipynb": NOTEBOOK_B, early + "hw3.ipynb": NOTEBOOK_A})
    assert list(collection.contents.values()) == [NOTEBOOK_B]
    assert collection.skipped == [(early + "hw3.ipynb", "superseded by a later attempt")]
    assert not collection.has_unassigned_work


def test_blackboard_receipt_identifies_a_mangled_name(collect_files):
    receipt = "Naam: Ife O (i_o)\r\n\r\n\tOrigineel: hw3é.ipynb\r\n\tBestand: f81c.bin\r\n"
    collection = collect_files(
        {"H_3_i_o_poging_2032-10-02-09-00-00.txt": receipt, "f81c.bin": NOTEBOOK_A}
    )
    assert (collection.contents, collection.skipped) == ({"i_o": NOTEBOOK_A}, [])


def test_gradescope_group_gives_each_member_the_notebook(collect_files):
    manifest = (
        "submission_1:\n  :submitters:\n  - :name: Ife O\n    :sid: 0017\n  - :name: Tomas V\n"
        "    :email: TV@example.org\n  :history:\n  - :submitters: [x\n...\n"
        "submission_2:\n  :submitters: []\n"
    )
    files = {"submission_1/hw3.ipynb": NOTEBOOK_A, "submission_2/hw3.ipynb": NOTEBOOK_B}
    collection = collect_files(files | {"submission_metadata.yml": manifest})
    assert collection.contents == {"0017": NOTEBOOK_A, "tv@example.org": NOTEBOOK_A}
    assert [entry for entry, _ in collection.skipped] == ["submission_2/hw3.ipynb"]
    assert collection.has_unassigned_work


def test_unmatched_notebook_in_a_download_is_reported(collect_files):
    collection = collect_files(
        build_download("canvas", CLASS) | {"emailed.ipynb": NOTEBOOK_A, "notes.txt": "x"}
    )
    assert len(collection.contents) == 3
    assert [entry for entry, _ in collection.skipped] == ["emailed.ipynb", "notes.txt"]
    assert collection.has_unassigned_work


def test_text_entry_is_a_submission_without_a_notebook(collect_files):
    collection = collect_files(
        build_download("canvas", CLASS) | {"kimjo_400_text.html": "see email"}
    )
    assert collection.contents["canvas-400"] == "no homework notebook, only text.html"


def test_plain_class_in_every_layout(collect_files):
    collection = collect_files(
        {
            "ife.ipynb": NOTEBOOK_A,
            "Tomás Varga/deep/er/answers.IPYNB": NOTEBOOK_B,
            "007.zip": build_zip({"hw3.ipynb": NOTEBOOK_C}),
            "jo.kim.ipynb.txt": NOTEBOOK_A,
            "noor.pdf": "%PDF",
            "sam/.ipynb_checkpoints/hw3-checkpoint.ipynb": NOTEBOOK_A,
            "roster.csv": "x",
        }
    )
    assert collection.contents == {
        "007": NOTEBOOK_C,
        "Tomás Varga": NOTEBOOK_B,
        "ife": NOTEBOOK_A,
        "jo.kim": NOTEBOOK_A,
        "noor": "no notebook, only a PDF: noor.pdf",
        "sam": "no notebook: the submission is empty",
    }
    assert collection.by_student["Tomás Varga"].notes == (
        "the file was named deep/er/answers.IPYNB",
    )
    assert collection.by_student["ife"].notes == ()
    assert (collection.skipped, collection.has_unassigned_work) == (
        [("roster.csv", "not a student's submission")],
        False,
    )


@pytest.mark.parametrize(
    "names", [["ife_2032_10_12", "jo_2032_10_13"], ["ife_482_3_final", "jo_482_3_final"]]
)
def test_dates_and_course_numbers_are_not_canvas_ids(collect_files, names):
    assert list(collect_files({f"{name}.ipynb": NOTEBOOK_A for name in names}).contents) == names


@pytest.mark.parametrize(
    ("files", "students"),
    [
        (["ife/hw3.ipynb", "ife/lecture.ipynb"], ["ife"]),
        (["ife/answers.ipynb"], ["ife"]),
        (["ife/hw3/hw3.ipynb"], ["ife"]),
        (["ife.ipynb"], ["ife"]),
        (["submissions/ife.ipynb"], ["ife"]),
        (["hw3/ife/hw3.ipynb", "hw3/jo/hw3.ipynb"], ["ife", "jo"]),
        (["submitted/ife/hw3.ipynb", "submitted/jo/a.ipynb"], ["ife", "jo"]),
        (["autumn/ife.ipynb", "autumn/jo.ipynb", "autumn/sam.ipynb"], ["ife", "jo", "sam"]),
        (["hw3.ipynb", "lecture.ipynb", "hw3/passes.py"], ["download"]),
    ],
)
def test_wrapper_directory_is_distinguished_from_a_student(collect_files, files, students):
    assert collect_files(dict.fromkeys(files, NOTEBOOK_A)).contents == dict.fromkeys(
        students, NOTEBOOK_A
    )


WHOLE_HANDOUT = ["hw3.ipynb", "lecture.ipynb", "class.ipynb", "practice.ipynb", "hw3/passes.py"]


@pytest.mark.parametrize("inside", ["canvas-311/", "canvas-311/hw3-handout/", "late/canvas-311/"])
@pytest.mark.parametrize("known_students", [(), ("canvas-311",)])
def test_directory_with_the_whole_handout_is_one_student(collect_files, inside, known_students):
    files = {
        inside + name: NOTEBOOK_A if name == "hw3.ipynb" else NOTEBOOK_B for name in WHOLE_HANDOUT
    }
    assert collect_files(files, "late", known_students=known_students).contents == {
        "canvas-311": NOTEBOOK_A
    }


@pytest.mark.parametrize("students", [["ife", "jo", "sam"], ["ife", "jo"], ["ife"]])
def test_depth_is_inferred_or_asked_for(collect_files, students):
    files = {f"Word vectors/Abgaben/{student}/hw3.ipynb": NOTEBOOK_A for student in students}
    expected = dict.fromkeys(students, NOTEBOOK_A)
    assert collect_files(files, known_students=["ife"]).contents == expected
    if len(students) == 3:
        assert collect_files(files).contents == expected
    else:
        with pytest.raises(InputRequiredError, match="add --depth") as raised:
            collect_files(files)
        [choice] = raised.value.choices
        assert choice.label == f"The students are {' and '.join(students)}"
        assert collect_files(files, **choice.answer).contents == expected


def test_two_notebooks_in_a_single_directory_are_ambiguous(collect_files):
    files = {"ife/draft.ipynb": NOTEBOOK_A, "ife/final.ipynb": NOTEBOOK_B}
    with pytest.raises(InputRequiredError):
        collect_files(files)
    assert "several candidates" in collect_files(files, known_students=["ife"]).contents["ife"]


def test_depth_merges_sections(tmp_path):
    directory = write_files(
        {"mon/ife.ipynb": NOTEBOOK_A, "tue/jo/hw3.ipynb": NOTEBOOK_B, "stray.ipynb": NOTEBOOK_C},
        tmp_path,
    )
    collection = collect_path(directory, depth=1)
    assert (collection.contents, collection.has_unassigned_work) == (
        {"ife": NOTEBOOK_A, "jo": NOTEBOOK_B},
        True,
    )


def test_anonymous_notebook_requires_a_student(tmp_path):
    path = write_files({"ife/hw3/hw3.ipynb": NOTEBOOK_A}, tmp_path) / "ife/hw3/hw3.ipynb"
    with pytest.raises(InputRequiredError, match="add --student ID") as raised:
        collect_path(path)
    assert raised.value.free_option == "student"
    assert collect_path(path, known_students=["ife"]).contents == {"ife": NOTEBOOK_A}
    assert collect_path(path, student="jo").contents == {"jo": NOTEBOOK_A}


def test_handout_beside_a_class_is_not_a_student(collect_files):
    collection = collect_files(
        dict.fromkeys(["a.ipynb", "b.ipynb", "c.ipynb", *WHOLE_HANDOUT], NOTEBOOK_A)
    )
    assert (list(collection.contents), collection.has_unassigned_work) == (["a", "b", "c"], True)


def test_late_directory_inside_the_class_is_not_a_student(collect_files):
    collection = collect_files(
        {"ife.ipynb": NOTEBOOK_A, "jo.ipynb": NOTEBOOK_A, "late/ife.ipynb": NOTEBOOK_B}
    )
    assert (list(collection.contents), collection.has_unassigned_work) == (["ife", "jo"], True)
    assert "grade late/ by itself" in dict(collection.skipped)["late/ife.ipynb"]


def test_zipped_download_inside_a_directory(collect_files):
    assert (
        len(collect_files({"export.zip": build_zip(build_download("moodle", CLASS))}).contents) == 3
    )


@pytest.mark.parametrize(
    ("path", "student"),
    [
        ("ife.ipynb", "ife"),
        ("oife_313_9_hw3.ipynb", "canvas-313"),
        ("Ife O_313_assignsubmission_file/mine.ipynb", "moodle-313"),
    ],
)
def test_single_notebook(tmp_path, path, student):
    assert collect_path(write_files({path: NOTEBOOK_A}, tmp_path) / path).contents == {
        student: NOTEBOOK_A
    }


@pytest.mark.parametrize(("name", "stamped"), [("submitted", False), ("copy", True), ("c", False)])
def test_nbgrader_directories_of_other_assignments_are_ignored(collect_files, name, stamped):
    files = {
        "ife/hw3/hw3.ipynb": NOTEBOOK_A,
        "ife/hw2/hw2.ipynb": NOTEBOOK_B,
        "jo/hw2/hw2.ipynb": NOTEBOOK_B,
    }
    if stamped:
        stamp = "2032-10-12 13:05:00.500000 UTC"
        files |= {
            f"{directory}/timestamp.txt": stamp for directory in ("ife/hw3", "ife/hw2", "jo/hw2")
        }
    collection = collect_files(files, name)
    assert collection.contents == {"ife": NOTEBOOK_A}
    time = datetime(2032, 10, 12, 13, 5, 0, 500000, UTC)
    assert collection.by_student["ife"].time == (time if stamped else None)
    assert ("jo/hw2/", "belongs to another assignment") in collection.skipped
    assert not collection.has_unassigned_work


def test_student_subdirectory_is_not_another_assignment(collect_files):
    answers = b'{"cells": ["A_in_shape = (6, 3)"]}'
    files = {
        "ife/work/mine.ipynb": answers,
        "jo/essay/a.ipynb": NOTEBOOK_A,
        "sam/hw2/hw3.ipynb": NOTEBOOK_A,
    }
    collection = collect_files(files, "submitted")
    assert (collection.contents, collection.has_unassigned_work) == ({"ife": answers}, True)
    assert "move it to sam/hw3/" in dict(collection.skipped)["sam/hw2/"]


def test_second_copy_is_not_a_second_student(collect_files):
    expected = collect_files(
        {"ife.ipynb": NOTEBOOK_A, "ife (1).ipynb": NOTEBOOK_B, "jo (1).ipynb": NOTEBOOK_C}
    ).contents
    assert expected == {
        "ife": "several candidates, which differ: ife (1).ipynb, ife.ipynb",
        "jo (1)": NOTEBOOK_C,
    }


HANDOUT = {
    "lecture.ipynb": NOTEBOOK_B,
    "class.ipynb": NOTEBOOK_B,
    "practice.ipynb": NOTEBOOK_C,
    "hw3/passes.py": "",
}


@pytest.mark.parametrize(
    "files",
    [
        {"hw3.ipynb": NOTEBOOK_A, **HANDOUT},
        {"mine.ipynb": NOTEBOOK_A, "practice-Copy1.ipynb": NOTEBOOK_B, **HANDOUT},
        {"hw3.ipynb": NOTEBOOK_A, "hw3 (1).ipynb": NOTEBOOK_A},
        {
            "hw3.ipynb": NOTEBOOK_A,
            "Untitled.ipynb": SCRATCH,
            "hw3.pdf": "%PDF",
            "data.zip": "broken",
        },
        {"hw3.ipynb": b"", "hw3-Copy1.ipynb": NOTEBOOK_A},
        {
            "hw3.ipynb": NOTEBOOK_A,
            ".ipynb_checkpoints/hw3-checkpoint.ipynb": NOTEBOOK_B,
            "._hw3.ipynb": "x",
        },
        {"hw3.ipynb": NOTEBOOK_A, "hw3-handout.zip": build_zip({"hw3.ipynb": NOTEBOOK_B})},
        {
            "a.zip": build_zip(
                {"b.zip": build_zip({"x\\hw3.ipynb": NOTEBOOK_A, "../notes.txt": ""})}
            )
        },
        {"hw3": NOTEBOOK_A},
        {"hw3.json": NOTEBOOK_A, "vectors.json": "{}"},
    ],
)
def test_homework_is_selected_among_other_files(tmp_path, files):
    assert find_notebook(write_files(files, tmp_path)) == NOTEBOOK_A


def patch_zip(data, offset, value):
    """Return the zip `data` with one field changed in the first record of its central directory."""
    position = data.index(b"PK\1\2") + offset
    return data[:position] + value + data[position + len(value) :]


def build_symlink_zip():
    info = zipfile.ZipInfo("hw3.ipynb")
    info.external_attr = 0o120777 << 16
    return build_zip({info: "../other.ipynb"})


VALID_ZIP = build_zip({"hw3.ipynb": NOTEBOOK_A})
UNREADABLE_CASES = {
    "copy": ({"hw3.ipynb": NOTEBOOK_A, "hw3 (1).ipynb": NOTEBOOK_B}, "several candidates"),
    "renamed copy": ({"hw3.ipynb": NOTEBOOK_A, "Untitled.ipynb": NOTEBOOK_B}, "several candidates"),
    "two zips": ({"hw3.ipynb": NOTEBOOK_B, "final.zip": VALID_ZIP}, "several candidates"),
    "many": ({f"{number}.ipynb": NOTEBOOK_A for number in range(201)}, "too many to compare"),
    "wrong notebook": ({"lecture.ipynb": NOTEBOOK_A}, "only lecture.ipynb"),
    "script": ({"hw3.py": ""}, "only hw3.py"),
    "truncated": ({"w.zip": VALID_ZIP[:-30]}, "w.zip is truncated"),
    "truncated beside scratch": (
        {"w.zip": VALID_ZIP[:-30], "Untitled.ipynb": SCRATCH},
        "truncated",
    ),
    "checksum": ({"w.zip": patch_zip(VALID_ZIP, 16, b"\0\0\0\0")}, "cannot be read"),
    "password": ({"w.zip": patch_zip(VALID_ZIP, 8, b"\1")}, "password"),
    "huge": ({"w.zip": patch_zip(VALID_ZIP, 24, struct.pack("<I", 3 * 10**8))}, "limit is 200 MB"),
    "understated": ({"w.zip": patch_zip(VALID_ZIP, 24, struct.pack("<I", 4))}, "cannot be read"),
    "lzma": ({"w.zip": build_zip({"hw3.ipynb": NOTEBOOK_A}, zipfile.ZIP_LZMA)}, "zip it again"),
    "escape": ({"w.zip": build_zip({"../../hw3.ipynb": NOTEBOOK_A})}, "leads out"),
    "link": ({"w.zip": build_symlink_zip()}, "is a symbolic link"),
    "nested": (
        {"a.zip": build_zip({"b.zip": build_zip({"c.zip": build_zip({"d.zip": VALID_ZIP})})})},
        "deep",
    ),
    "deep": ({"d/" * 40 + "hw3.ipynb": NOTEBOOK_A}, "directories deep"),
}


@pytest.mark.parametrize("case", UNREADABLE_CASES)
def test_unreadable_submission_names_its_cause_and_affects_no_other(tmp_path, case):
    files, cause = UNREADABLE_CASES[case]
    write_files(files, tmp_path / "jo")
    expected = collect_path(write_files({"ife.ipynb": NOTEBOOK_A}, tmp_path)).contents
    assert cause in expected["jo"]
    assert expected["ife"] == NOTEBOOK_A


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes in directories")
def test_symlinks_and_pipes_are_never_read(tmp_path):
    directory = write_files({"ife/hw3.ipynb": NOTEBOOK_A, "jo/": "", "pat/": ""}, tmp_path)
    (directory / "jo/hw3.ipynb").symlink_to(directory / "ife/hw3.ipynb")
    (directory / "sam").symlink_to(directory / "ife")
    os.mkfifo(directory / "pat/hw3.ipynb")
    assert collect_path(directory).contents == {
        "ife": NOTEBOOK_A,
        "jo": "hw3.ipynb is a symbolic link, and links are not followed",
        "pat": "hw3.ipynb is not a regular file",
        "sam": "sam is a symbolic link, and links are not followed",
    }


def test_path_traversal_in_the_download_is_reported(tmp_path):
    unsafe_paths = ["../up.ipynb", "/root.ipynb", "C:/drive.ipynb", "ife/../../x.ipynb"]
    (tmp_path / "d.zip").write_bytes(
        build_zip(dict.fromkeys(unsafe_paths, NOTEBOOK_B) | {"ife.ipynb": NOTEBOOK_A})
    )
    collection = collect_path(tmp_path / "d.zip")
    assert (collection.contents, collection.has_unassigned_work) == ({"ife": NOTEBOOK_A}, True)
    assert [entry for entry, _ in collection.skipped] == sorted(unsafe_paths)
    assert [path.name for path in tmp_path.iterdir()] == ["d.zip"]


def test_invalid_source_names_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_DOWNLOAD_ENTRIES", 2)
    files = {
        "cut.zip": VALID_ZIP[:-9],
        "all.7z": "",
        "many.zip": build_zip(build_download("canvas", CLASS)),
    }
    write_files(files, tmp_path)
    causes = {
        "cut.zip": "truncated",
        "all.7z": "not a zip",
        "many.zip": "too many",
        "x": "no directory",
    }
    for name, cause in causes.items():
        with pytest.raises(KitError, match=cause):
            collect_path(tmp_path / name)


def test_macos_nfd_names_are_normalized(tmp_path):
    data = build_zip({"Toma\u0301s.ipynb": NOTEBOOK_A, "ife.ipynb": NOTEBOOK_B})
    (tmp_path / "d.zip").write_bytes(
        patch_zip(data, 9, b"\0").replace(b"\0\x08\x08", b"\0\0\x08", 1)
    )
    assert collect_path(tmp_path / "d.zip").contents == {"Tomás": NOTEBOOK_A, "ife": NOTEBOOK_B}


def test_notebook_with_100_mb_of_output_is_read(tmp_path):
    with (tmp_path / "hw3.ipynb").open("wb") as file:
        file.truncate(110 * 10**6)
    assert len(find_notebook(tmp_path)) == 110 * 10**6


def test_threads_read_one_zip_concurrently(tmp_path):
    expected = {f"s{number:03}": os.urandom(20_000) for number in range(100)}
    (tmp_path / "d.zip").write_bytes(
        build_zip({f"{student}.ipynb": data for student, data in expected.items()})
    )
    with collect_submissions(tmp_path / "d.zip") as collection, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda submission: submission.read(), collection.submissions)) == list(
            expected.values()
        )


@settings(derandomize=True, deadline=None)
@given(st.text(max_size=150), st.text("<>a.", min_size=1, max_size=2))
def test_sanitized_names_are_safe_and_distinct(name, suffix):
    safe_name = sanitize_name(name)
    assert not set(safe_name) & set("/\\<>&\"'*?[]:\0\n")
    assert safe_name[0] not in ".-+=@ " and len(safe_name.encode()) < 140
    assert safe_name != sanitize_name(name + suffix)


def test_other_files_exclude_the_handout(tmp_path):
    names = ["hw3.ipynb", "hw3-checks.json.gz", "hw3/__init__.py", "hw3/passes.py", "mine.py"]
    write_files({f"jo/{name}": NOTEBOOK_A for name in names}, tmp_path)
    with collect_submissions(tmp_path) as collection:
        assert collection.submissions[0].list_other_files() == ["mine.py"]


def test_sakai_download(collect_files):
    files = {"HW 3/grades.csv": ""}
    for name in ("Kim, Jo(jk)", "Li, Sam(sl)", "Obi, Ife(io)"):
        files[f"HW 3/{name}/Submission attachment(s)/hw3.ipynb"] = NOTEBOOK_A
        files[f"HW 3/{name}/timestamp.txt"] = "20321015012345678"
    collection = collect_files(files)
    assert list(collection.contents.values()) == [NOTEBOOK_A] * 3
    time = collection.by_student["Kim, Jo(jk)"].time
    assert time == datetime(2032, 10, 15, 1, 23, 45, 678000, UTC)
