"""The marking rules, shared by the checks, nbgrader's test cells, `hw3 grade` and Gradescope.

    capture   a student's value or function  ->  an Answer, which is plain data
    rules     an Answer and its item's spec  ->  a Mark
    engine    the answers in order           ->  marks and points

Nothing here knows an item's name: the specs are compiled from the source notebook.
"""
