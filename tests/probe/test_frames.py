import sys
import weakref

from unleak._probe.frames import MISSING, is_user_file, local_value, local_values


class Thing:
    pass


def test_arguments_cells_and_free_variables_are_read():
    outer = "free"

    def function(argument, captured):
        plain = outer
        unbound = lambda: captured  # noqa: E731
        del unbound
        return dict(local_values(sys._getframe())), plain

    assert function(1, 2)[0] == {"argument": 1, "captured": 2, "plain": "free", "outer": "free"}


def test_reading_a_frame_keeps_no_deleted_variable_alive():
    thing = Thing()
    alive = weakref.ref(thing)
    assert local_value(sys._getframe(), "thing") is thing
    local_values(sys._getframe())
    del thing
    assert alive() is None
    assert local_value(sys._getframe(), "thing") is MISSING


def test_libraries_are_not_the_users_code():
    import pytest

    assert is_user_file(__file__)
    assert not any(map(is_user_file, (pytest.__file__, weakref.__file__, "<string>")))
