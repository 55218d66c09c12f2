"""The file formats of each LMS, the late policy, and the export of grades and feedback."""
