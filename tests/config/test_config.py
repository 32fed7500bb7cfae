"""Settings: where they come from, and what goes wrong."""

import subprocess
import sys
from pathlib import Path

import pytest

from longthread import ChatProject, ConfigError, ScriptedModel, build_pipeline, init_config, tracing

FILES = {
    "a.toml": 'language = "zh"\n[prompt_values.short_memory.tags]\nzh = "标签"',
    "a.json": '{"language": "zh", "prompt_values": {"short_memory": {"tags": {"zh": "标签"}}}}',
    "a.yaml": "language: zh\nprompt_values: {short_memory: {tags: {zh: 标签}}}",
}


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def system_prompt(**options):
    return build_pipeline(model=ScriptedModel([]), **options).agent.system_prompt


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file(name):
    config = init_config(_config_file=write(name, FILES[name]))
    assert (config.language, config.prompt_values.short_memory.tags) == ("zh", {"zh": "标签"})


def test_arguments_then_variables_then_dotenv_then_the_file(monkeypatch):
    keys = "chat_model", "user", "language", "index_name"
    write("longthread.toml", "".join(f'{key} = "file"\n' for key in keys))
    write(
        ".env", "LONGTHREAD_CHAT_MODEL=dot\nLONGTHREAD_USER=dot\nlongthread_language=dot\nOTHER=1"
    )
    monkeypatch.setenv("LONGTHREAD_CHAT_MODEL", "variable")
    monkeypatch.setenv("Longthread_User", "variable")
    config = init_config(chat_model="argument")
    assert [getattr(config, key) for key in keys] == ["argument", "variable", "dot", "file"]


def test_nested_variables_join_the_file(monkeypatch):
    write("longthread.toml", '[prompt_values.chat]\nzh = "你好"')
    monkeypatch.setenv("LONGTHREAD_PROMPT_VALUES__CHAT__EN", "Hello")
    assert init_config().prompt_values.chat == {"zh": "你好", "en": "Hello"}


def test_a_variable_may_hold_a_table_as_json(monkeypatch):
    monkeypatch.setenv("LONGTHREAD_PROMPT_VALUES", '{"chat": {"en": "Hi", "de": "Hallo"}}')
    monkeypatch.setenv("LONGTHREAD_PROMPT_VALUES__CHAT__EN", '{"a": "b"}')
    assert init_config().prompt_values.chat == {"de": "Hallo", "en": '{"a": "b"}'}


@pytest.mark.parametrize("word", ["1", "True", " on ", "y", "0", "FALSE", "no", "f", " "])
def test_a_switch_reads_the_same_with_and_without_init_config(word, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_ENABLE_TRACING", word)
    assert tracing.enabled() == init_config().enable_tracing


def test_values_take_the_type_of_their_setting(monkeypatch):
    monkeypatch.setenv("LONGTHREAD_HISTORY_LIMIT", "20")
    monkeypatch.setenv("LONGTHREAD_CHAT_TEMPERATURE", ".5")
    write("longthread.toml", 'user = 42\napi_key = 1234\ncache = "c"\nagent_temperature = 1')
    first = init_config(db=Path("a.db"), prompt_values={"chat": {"en": "Hi"}})
    assert (first.history_limit, first.chat_temperature, first.agent_temperature) == (20, 0.5, 1)
    assert (first.user, first.cache, first.api_key.get_secret_value()) == ("42", Path("c"), "1234")
    again = init_config(db=first.db, prompt_values=first.prompt_values, api_key=first.api_key)
    assert again == first


@pytest.mark.parametrize("name", FILES)
def test_a_file_may_start_with_a_byte_order_mark(name):
    assert init_config(_config_file=write(name, "\ufeff" + FILES[name])).language == "zh"


def test_dotenv_cannot_copy_a_key_and_secrets_are_not_shown(monkeypatch):
    monkeypatch.setenv("LONGTHREAD_API_KEY", "hunter2")
    write(".env", "LONGTHREAD_USER=${LONGTHREAD_API_KEY}")
    assert "hunter2" not in repr(init_config(db="postgresql://me:hunter2@127.0.0.1/db"))


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.toml", 'chat_modle = "x"', "'chat_modle'; did you mean chat_model"),
        ("a.toml", '[prompt_values.caht]\nen = "x"', "did you mean prompt_values.chat"),
        ("a.toml", "history_limit = 0", "history_limit"),
        ("a.toml", 'history_limit = "hunter2"', "history_limit"),
        ("a.toml", 'api_key = ["hunter2"]', "api_key"),
        ("a.toml", 'prompt_values = "hunter2"', "must be a table"),
        ("a.toml", "language = ", "a.toml cannot be read"),
        ("a.yaml", "api_key: 'hunter2\n- x", "a.yaml cannot be read"),
        ("a.json", "[1]", "a.json must hold settings"),
        ("a.json", "[" * 100_000, "a.json cannot be read"),
        ("a.ini", "", "must be a .toml, .json or .yaml"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_one_line(name, text, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        init_config(_config_file=write(name, text))
    assert "\n" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_missing_file_is_an_error():
    with pytest.raises(ConfigError, match="no configuration file"):
        init_config(_config_file="nowhere.toml")


@pytest.mark.parametrize("name", ["LONGTHREAD_CHAT_MODLE", "LONGTHREAD_MODEL"])
def test_a_misspelt_variable_is_named(name, monkeypatch):
    monkeypatch.setenv(name, "x")
    with pytest.raises(ConfigError, match=f"{name}; did you mean LONGTHREAD_CHAT_MODEL"):
        init_config()


def test_the_whole_library_follows_the_settings(monkeypatch, tmp_path):
    assert init_config(folder_path="here").db is None  # although LONGTHREAD_DB is set
    assert ChatProject.open("p").database.path == tmp_path / "here" / "longthread.db"
    monkeypatch.delenv("LONGTHREAD_DB")
    init_config(_config_file=write("a.toml", 'db = "there.db"\nenable_tracing = true'))
    assert ChatProject.open("p").database.path == tmp_path / "there.db"
    assert tracing.enabled()


def test_prompts_are_extended_and_are_no_templates():
    built_in = system_prompt()
    init_config(prompt_values={"chat": {"en": 'Say {"a": {b}}. {default}'}})
    assert system_prompt() == 'Say {"a": {b}}. ' + built_in
    assert system_prompt(prompt="{default}!").endswith(built_in + "!")
    assert "助手" in system_prompt(lang="zh")


def test_any_language_by_configuration():
    init_config(language="jp", prompt_values={"chat": {"jp": "丁寧に答えてください。"}})
    assert system_prompt() == "丁寧に答えてください。"
    with pytest.raises(ConfigError, match="no prompts in the language 'eng'"):
        system_prompt(lang="eng")


def test_an_agent_starts_without_the_settings_library():
    program = (
        "import sys; from longthread import Agent, ScriptedModel\n"
        "Agent(ScriptedModel(['hi'])).invoke('hello')\n"
        "assert not {'pydantic', 'yaml', 'sqlalchemy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
