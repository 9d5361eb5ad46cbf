import random
import re
import string
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import cases, public_data
from toolmend import NameIndex, UnknownToolError, sanitize_tool_name
from toolmend.names import is_plain_spelling
from toolmend.names._decoration import arguments_in_name
from toolmend.names._typos import is_misspelling


def resolved(index, asked):
    try:
        name = index.resolve(asked)
    except UnknownToolError:
        name = None
    assert index.find(asked) == name
    return name


def refusal(names, asked):
    with pytest.raises(UnknownToolError) as raised:
        NameIndex(names).resolve(asked)
    return raised.value


@pytest.mark.parametrize("case", cases("names"), ids=lambda case: case["id"])
def test_cases(case):
    assert resolved(NameIndex(case["tools"]), case["asked"]) == case["expect"]


@pytest.mark.parametrize(
    "asked",
    [
        *("ReadFile", "READFILE", "read file", "ｒｅａｄ＿ｆｉｌｅ", "read\u2011file\u200b"),
        *("**read_file**", "** read_file", "*read_file*", "### read_file", "“read_file”,"),
        *("<read_file>", "【read_file】", "@read_file", "Action: `read_file`", "read\\_file()"),
        *("[read_file(path='a)b')]", "read_file (path=1)", 'read_file{"path": "a"}'),
        *("default_api:read_file", "call:default_api:read_file{}", "tools.functions.read_file"),
        *("<function=read_file>", "read_file</tool_call>", "<|python_tag|>read_file"),
        *("function<｜tool▁sep｜>read_file", "[TOOL_CALLS]read_file[CALL_ID]a1B2c3[ARGS]{}"),
        *("read_file<|channel", "read_file<|end|><|start|>assistant<|channel|>commentary json"),
        "<|channel|>commentary to=functions.read_file <|constrain|>json",
        *("read_file read_file", "functions.read_filefunctions.read_file"),
        *("functions.read_fileread_file", "`functions.read_fiel`", "raed_file", "reaad_file"),
        *("**Action:** read_file", "Tool Name: read_file", "Action 2: read_file", "> read_file"),
        *('\\"read_file\\"', 'read_file">', "[read_file", "read_file)", "《read_file（）》。"),
        *("read_file\n</function", "<tool_name>read_file</tool_name>", "read_file[/TOOL_CALLS]"),
        *("read_file<|channel>commentary_json", "read_file<|end|>commentary", "\u200eread_file"),
        *("read_file_read_file", "read_file.read_file", "read_file\nread_file"),
        *("read_file<seed:eos>", "read_file[e~[", "</mm:think>read_file", "read_file<end_of_turn>"),
        *("read_filejson", "read_file json", "functions.read_filecommentary", "read_fileanalysis"),
        *("read_filecommentaryjson", "read_file\u00a0json"),
    ],
)
def test_spellings_of_one_name(asked):
    assert NameIndex(["read_file", "read_files", "write_file"]).resolve(asked) == "read_file"
    assert is_plain_spelling(asked, "read_file")


@pytest.mark.parametrize(
    ("asked", "meant", "others"),
    [
        ("whats_new", "What's new?", []),
        ("meteo", "météo", []),
        ("Resume", "resume", ["résumé"]),
        ("ПОИСК", "поиск", []),
        ("COMPILE_C++", "compile_c++", ["compile_c", "compile_c#"]),
        ("STEP_1", "step_1", ["step1"]),
        ("get-v1-2", "get_v1.2", ["get_v12"]),
        ("`Search (web)`", "Search (web)", ["Search"]),
        ("Search (web)(q=1)", "Search (web)", ["Search"]),
        ("garden__water_bed", "mcp__garden__water_bed", ["mcp__farm__water_bed"]),
        ("functions.water_bed", "mcp__garden__water_bed", []),
        ("functions.search", "search", ["wiki.search"]),
        ("functions.functions.list", "functions.list", ["list"]),
        ("functions.job:2", "job:2", ["job"]),
        ("functions.job:2", "job", ["job_2"]),
        ("analyze_data", "analyse_data", []),
        ("set_colour", "set_color", []),
        ("get_licence", "get_license", []),
        ("list_cancelled", "list_canceled", []),
        ("calculater", "calculator", []),
        ("upate_user", "update_user", []),
        ("query_postgress", "query_postgres", []),
        ("mcp__wiki__serach", "mcp__wiki__search", []),
        ("functions.mcp__githbu__get_issue", "mcp__github__get_issue", []),
        ("geometr.area", "geometry.area", []),
        ("git_stauts", "git__git_status", ["git__git_log"]),
        ("functions.list_isuses", "mcp__github__list_issues", []),
        ("web_serach", "web_search", ["wiki.web_search"]),
        ("delete_facutra", "delete_factura", []),
        ("delete_facturra", "delete_factura", []),
        ("get_adress", "get_address", []),
        ("calender.lookup", "calendar.lookup", []),
        ("sagemakre_list_jobs", "sagemaker_list_jobs", []),
        ("parse_jsno_text", "parse_json_text", []),
        ("fetch_html", "fetch-fetch_html", ["fetch-fetch_txt"]),
        ("functions.get_quote", "my-broker-get_quote", []),
        ("web_search", "web_search", ["local-web_search"]),
        ("exportjson", "export_json", ["export"]),
    ],
)
def test_what_was_meant(asked, meant, others):
    assert NameIndex([*others, meant]).resolve(asked) == meant


@pytest.mark.parametrize(
    ("asked", "name", "is_plain"),
    [
        ("DeleteFile", "delete_file", True),
        ("delete_psata", "delete_pasta", True),
        ("delete_passta", "delete_pasta", True),
        ("functions.mcp__db__dorp_table", "mcp__db__drop_table", True),
        ("files_delete_x", "files-delete_x", True),
        ("delete_meteo", "delete_météo", True),
        ("delete_posta", "delete_pasta", False),
        ("delte_file", "delete_file", False),
        ("drop_table", "prod__drop_table", False),
        ("functions.dorp_table", "prod__drop_table", False),
        ("db__drop_table", "mcp__db__drop_table", False),
        ("delete_x", "files-delete_x", False),
    ],
)
def test_plain_spellings(asked, name, is_plain):
    assert NameIndex([name]).resolve(asked) == name
    assert is_plain_spelling(asked, name) == is_plain


@pytest.mark.parametrize("name", ["查询天气", "删除_file", "3d print", "a_long_name_" * 9])
def test_the_sanitised_name_resolves(name):
    assert NameIndex([name, name + "x"]).resolve(sanitize_tool_name(name)) == name


# Each is what was asked for, then the catalogue, which holds no tool that it surely means.
NEAR_MISSES = {
    "prefixes": """
        unlock_account lock_account; deregister_host reregister_host; unqueue_job enqueue_job;
        usubscribe_user subscribe_user; run_async_job run_sync_job; preload_cache reload_cache;
        get_nonempty_rows get_empty_rows; list_asynced_items list_synced_items;
        prerun_job rerun_job""",
    "tags": """
        get_gcalendar get_calendar; get_xoffset get_offset; list_vhosts list_hosts;
        restart_dockerd restart_docker; stop_serverb stop_server; run_cython run_python""",
    "other languages": """
        obtener_predio obtener_precio; hotel_suchen hotel_buchen; fichier_couvrir fichier_ouvrir;
        delete_fractura delete_factura; get_predio get_precio; delete_contato delete_contrato;
        list_richtung list_dichtung; sell_carro sell_caro""",
    "a typo and no namespace": """
        git_stauts a__git_status b__git_status; delete_cart shop__delete_card;
        delete_carx delete_card shop__delete_cart; delete_fractura erp__delete_factura;
        prod.drop_tabel staging.drop_table; mcp__web_serach mcp__wiki__web_search;
        serach wiki__search""",
    "inflections": """
        list_webhook list_webhooks; get_metadatas get_metadata; list_deleted list_deletes;
        get_frobnitzs get_frobnitz; get_frobnitz get_frobnitzs; borrar_cuento borrar_cuenta;
        get_reviewee get_reviewer; get_cuento get_cuenta; list_refiled list_refilled""",
    "digits": """
        send_report_v2 send_report_v1; ec3_list_hosts ec2_list_hosts; get_v12 get_v1_2;
        send_report2 send_report; deploy:2 deploy; tools.deploy:2 deploy; 1212 12""",
    "jargon": """
        mssql_run_query mysql_run_query; export_to_jsonl export_to_json; redis_lpush redis_push;
        gitee_list_repos gitea_list_repos; cache_zcount cache_xcount; open_as_docm open_as_docx;
        setuser_role getuser_role; listrules listroles; getiplist getidlist;
        change_tyre change_type;
        price_btcusdt price_btcusd; weather_in_iran weather_in_iraq; read_qwx_file read_qwz_file""",
    "the catalogue's own words": "zorbit_delete_item zorbix_delete_item zorbit_list_items",
    "namespaces": """
        prod.drop_table drop_table; prod.drop_table staging.drop_table; mcp__db__drop drop;
        default.drop_table prod.drop_table; tools.delete tools.list delete; tool_list list;
        mcp__search mcp__wiki__search; mcp__clusterk__drop mcp__cluster__drop;
        mcp__acmeus__drop mcp__acmeuk__drop; 2 get_v1.2; search.search wiki.search""",
    "a server before a hyphen": """
        get_user a-get_user b-get_user; get_user a-get_user b-get-user; get_user a-b-get-user;
        user delete-user; html fetch-fetch_html; lock_account un-lock_account;
        b-get_user a-get_user; mcp__get_user a-get_user; user_list get-all_user_list""",
    "harmony's words": """
        export_json export; exportJson export; run_analysis run; geojson geo; commentary comment;
        json ls; read_filexml read_file""",
    "symbols": """
        compile_c++ compile_c; compile_c compile_c++; compile_c# compile_c; run_f run_f#;
        delete_* delete; *_files files; price_€ price_$; 🗑_file 📖_file; ___ -""",
    "scripts and accents": """
        résumé_upload resume_upload; get_año get_ano; delete_fіle delete_file; バス パス;
        删除文件夹 删除文件; удалить_файлы удалить_файл; søk_side sek_side""",
    "more than one call": """
        read_file(a)write_file(b) read_file write_file; [read_file(),write_file()] read_file;
        read_file<|call|>write_file read_file write_file; cancan can; loglog log; list_list list;
        <delete_file>ls</delete_file> ls; read_file(path="a read_file; run<arg_key>force run""",
    "headers": "<|constrain|>json json; <|channel|>analysis analysis; delete[ALL] delete",
    "ambiguity": """
        GET_ITEM get-item get_item; GET_ITEM getItem get_item; `Get_Item` get-item get_item;
        ReadFile readfile read_file; price price$ price€; open a.open b/open;
        delete_carx delete_card delete_cart; list_usesr list_user list_users""",
    "too far": "serach search; wbe_serach web_search; web_saerhc web_search; gte_user get_user",
}


@pytest.mark.parametrize(
    "row", [row.split() for kind in NEAR_MISSES.values() for row in kind.split(";")], ids=" ".join
)
def test_near_misses_are_refused(row):
    asked, *catalogue = row
    assert refusal(catalogue, asked).asked == asked


@pytest.mark.parametrize(
    ("asked", "name"), [("Search (news)", "Search"), ("js runner", "Node.js runner")]
)
def test_prose_is_neither_arguments_nor_a_namespace(asked, name):
    assert refusal([name], asked).suggestions == [name]


def test_a_refusal_lists_the_rivals_or_the_nearest_names():
    names = ["ping", "mcp__wiki__search", "mcp__mail__search", "lock_account"]
    ambiguous = refusal(names, "search")
    assert ambiguous.suggestions == names[1:3]
    assert "could mean 2 tools" in str(ambiguous)
    assert refusal(names, "`unlock_account`").suggestions[0] == "lock_account"
    assert "No tools" in str(refusal([], "ping"))


@pytest.mark.parametrize("filler", ["a", "(", "<|", "mcp.", "1 ", "\U000e0001", "\ud800"])
@pytest.mark.parametrize("length", [500, 2_000_000])
def test_a_refusal_is_short_and_printable_whatever_the_names(filler, length):
    names = [filler * 600 + str(number) for number in range(9)]
    message = str(refusal(names, filler * length))
    assert len(message) <= 2000
    assert message.isprintable()


FRAGMENTS = [*"()[]{}<>|*`'\"\\ .:_1é天\ud800", "read_file", "functions", "<|channel|>", "[ARGS]"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join))
def test_any_text_gives_a_name_in_it_or_a_refusal(asked):
    name = resolved(NameIndex(["read_file", "write_file"]), asked)
    assert name is None or name in asked
    assert (arguments_in_name(asked) or "") in asked.replace("\\_", "_")


def test_a_real_name_that_is_not_registered_seldom_finds_another():
    names = public_data("names.txt")
    # Leaving out a few hundred at once loses next to none of each one's neighbours.
    left_out = set(random.Random(0).sample(names, 600))
    index = NameIndex(name for name in names if name not in left_out)
    assert sum(resolved(index, name) is not None for name in left_out) <= 0.005 * len(left_out)


def test_most_typos_in_longer_words_are_recovered_and_none_goes_astray():
    rng = random.Random(0)
    names = public_data("names.txt")
    index, registered = NameIndex(names), set(names)
    outcomes = []
    for name in rng.sample(names, 1000):
        if words := list(re.finditer("[a-z]{5,}", name)):
            at, letter = (
                rng.randrange(*rng.choice(words).span()),
                rng.choice(string.ascii_lowercase),
            )
            head, tail = name[:at], name[at:]
            edits = [tail[1:], letter + tail[1:], letter + tail, tail[1::-1] + tail[2:]]
            if (asked := head + rng.choice(edits)) not in registered:
                outcomes.append((name, resolved(index, asked)))
    assert all(found in (name, None) for name, found in outcomes)
    assert sum(found == name for name, found in outcomes) >= 0.9 * len(outcomes)


def test_every_real_tool_is_found_in_capitals():
    names = [tool["name"] for tool in public_data("tools.jsonl")]
    index = NameIndex(names)
    assert [index.resolve(name.upper()) for name in names] == names


def test_threads_may_race_to_the_first_inexact_name():
    index = NameIndex(f"mcp__server{number}__search_{number}" for number in range(500))
    asked = ["SEARCH_7", "mcp__server7__serach_7", "`MCP.server7.search_7`"] * 4
    with ThreadPoolExecutor(len(asked)) as pool:
        assert set(pool.map(index.resolve, asked)) == {"mcp__server7__search_7"}


def test_confusable_names():
    names = ["get_user", "get_users", "getItem", "get-item", "run_c", "run_c++", "set_user"]
    expected = [("get-item", "getItem"), ("get_user", "get_users"), ("run_c", "run_c++")]
    assert NameIndex(names).confusable() == expected


@pytest.mark.parametrize(
    ("asked", "name", "arguments"),
    [
        ("read_file", "read_file", None),
        ("read_file( )", "read_file", None),
        ("read_file{}", "read_file", None),
        ('`functions.read_file(path="a)")`<|call|>', "read_file", 'path="a)"'),
        ('read_file[ARGS]{"path": "a"}', "read_file", '{"path": "a"}'),
        ("f(a=1)f(a=1)", "f", "a=1"),
        ("SEARCH(WEB)", "Search(web)", None),
        ("Search (web)(q=1)", "Search (web)", "q=1"),
    ],
)
def test_arguments_in_name(asked, name, arguments):
    assert NameIndex([name]).resolve(asked) == name
    assert arguments_in_name(asked, name) == arguments


@pytest.mark.parametrize("written", ["filePath", "file-paths", "fiel_path", "fle_pth"])
def test_misspelt_parameters(written):
    assert is_misspelling(written, "file_path")


@pytest.mark.parametrize("written", ["reason", "file_size", "", "file_path" * 100_000], ids=len)
def test_other_parameters(written):
    assert not is_misspelling(written, "file_path")
