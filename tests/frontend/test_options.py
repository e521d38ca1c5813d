import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.frontend.rig import kernel, run
from vc4rt.compiler.frontend import source_to_ir
from vc4rt.compiler.frontend.options import MAX_OPTION_BYTES, parse_options
from vc4rt.compiler.frontend.words import join, split
from vc4rt.errors import BuildError, ErrorCode

STANDARD = """-D A -DB=2 -I . -cl-single-precision-constant -cl-denorms-are-zero -cl-opt-disable
    -cl-strict-aliasing -cl-mad-enable -cl-no-signed-zeros -cl-unsafe-math-optimizations
    -cl-finite-math-only -cl-fast-relaxed-math -w -Werror -cl-std=CL1.1 -cl-kernel-arg-info
    -x spir -spir-std=1.2"""


def test_clang_takes_every_standard_option():
    source = "kernel void k(global int *x) { *x = A + B + __FAST_RELAXED_MATH__; }"
    assert "store i32 4" in source_to_ir(source, STANDARD)


def test_quotes_group_words_and_nothing_expands():
    options = parse_options(r"""-I "my dir" -I'$HOME/é' -D "F(x)=(x + 1)" -DS=\"text\"""")
    assert options.include_directories == ("my dir", "$HOME/é")
    assert options.flags == ("-DF(x)=(x + 1)", '-DS="text"')


@pytest.mark.parametrize(
    "text",
    [
        *("-invalid-", "-Xclang -load", "-o out", "@file", "-include x.h", "-D", "-I", "-D 1x"),
        *("-x c", "-cl-std=CL2.0", '-I "open', "-create-library", "-DA=\0"),
        pytest.param("-DA=" + "1" * MAX_OPTION_BYTES, id="long"),
    ],
)
@pytest.mark.parametrize(
    ("step", "code"),
    [("build", ErrorCode.INVALID_BUILD_OPTIONS), ("compile", ErrorCode.INVALID_COMPILER_OPTIONS)],
)
def test_other_words_are_refused(text, step, code):
    with pytest.raises(BuildError) as caught:
        parse_options(text, step)
    assert caught.value.code == code


def test_link_options():
    assert parse_options("-create-library -enable-link-options", "link").create_library
    assert not parse_options("-cl-fast-relaxed-math -cl-no-signed-zeroes", "link").create_library
    for text in "-DA", "-enable-link-options":
        with pytest.raises(BuildError, match=text) as caught:
            parse_options(text, "link")
        assert caught.value.code == ErrorCode.INVALID_LINKER_OPTIONS


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["-D", "-I", "-U", "-x", "-w", "-o", "A", "@f"]) | st.text()))
def test_a_value_never_becomes_an_option_of_its_own(words):
    try:
        options = parse_options(shlex.join(words))
    except BuildError:
        return
    assert all(flag == "-w" or flag[:2] in ("-D", "-U") for flag in options.flags)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"-DV='7' -D W='\n' -DX='\'' -DY=' '", r"-DV='7'|-D|W='\n'|-DX='\''|-DY=' '"),
        (r"""-DQ='"' -DB='\\' -DH=('\x41'+'\101')""", r"""-DQ='"'|-DB='\\'|-DH=('\x41'+'\101')"""),
        (r"-DS=\"a\tb\\c\" -DT=\"\\\"\" -DC=\'c\'", r"""-DS="a\tb\\c"|-DT="\""|-DC='c'"""),
        ("-I /home/o'brien -DV='7'", "-I|/home/o'brien|-DV='7'"),
        ("-I/o'brien/a -I/o'brien/b -I /james'", "-I/o'brien/a|-I/o'brien/b|-I|/james'"),
        ("-I /l'eau/d'or -I '90s", "-I|/l'eau/d'or|-I|'90s"),
        ("-DV='a -b' '-DW=1 + 2' -I 'a' -D 'A'", "-DV=a -b|-DW=1 + 2|-I|a|-D|A"),
        (r"-I/my\ dir -I/my/'old dir'/inc -I'it'\''s'", "-I/my dir|-I/my/old dir/inc|-Iit's"),
        (r'''"-DV='7'" -DS="\"a\n\\\""''', r"""-DV='7'|-DS="a\n\""""[:-1] + '"'),
    ],
)
def test_what_c_or_a_path_needs_stays_as_written(text, words):
    assert split(text) == words.split("|")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("-DI=7n '\"\\") | st.text()))
def test_quoted_words_come_back(words):
    assert split(join(words)) == words


@pytest.mark.parametrize("text", ["-Wl,-x", "-Wp,-include,x.h", "-Wa,b", "-W", "-D 'A=1\n#error'"])
def test_warning_options_and_macros_smuggle_nothing(text):
    with pytest.raises(BuildError, match="bad build options"):
        parse_options(text)


def test_the_environment_appends_options(monkeypatch):
    source = kernel("*x = V;")
    assert run(source, [0], "-DV=1") == [1]
    monkeypatch.setenv("VC4RT_BUILD_OPTIONS", "-DV=2 -cl-fast-relaxed-math")
    assert run(source, [0], "-DV=1") == [2]
    assert parse_options("-create-library", "link").create_library
    with pytest.raises(BuildError, match="-I needs a value"):
        parse_options("-I")
    monkeypatch.setenv("VC4RT_BUILD_OPTIONS", "-o out")
    with pytest.raises(BuildError, match="bad VC4RT_BUILD_OPTIONS: unknown option '-o'"):
        parse_options("")
