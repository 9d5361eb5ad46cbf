"""The phrases by which a sentence declines, offers, quotes or illustrates the call after it.

They can only make a call doubtful, and are never all that stands between a bare call and a run.
"""

import re
from typing import Literal, NamedTuple

from toolmend.parsing.replies._reply import skip


class _Row(NamedTuple):
    """Phrases in lower case. They match from the start of a word, and `$` is the sentence's end."""

    act: Literal["declines", "offers", "quotes", "shows"]
    cues: str
    """Words of which each phrase has one, so that few rows are tried on an ASCII sentence."""
    pattern: str


_THIS = r"(?:this|that|it|these|them|the following|the call|the command|what follows)\b(?! way)"
_RUN = r"(?:actually )?(?:run|execute|call|invoke|do|send|perform|issue|make)(?:n?ing)?"
_END = r"\W*$"
_FOLLOWING = (
    r"(?:this|following|est[eo]|siguiente|isto|seguinte|ce(?:ci|tte)?|suivante?|questo|seguente"
    r"|folgende[nsr]?|следующ\w+)"
)
_LEADS_ON = rf"(?:(?: \w+){{0,2}} {_FOLLOWING}(?: \w+)?)?[\s:,]*$"
_FIRST = r"(?:\A|(?<=[.!?\n]))[\s#*_<]{0,9}"
_REPORTS = (
    "says said reads shows showed contains contained wrote returned printed prints outputs sent "
    "received includes included emit emits emitted quote quoting quoted "
    "dice muestra contiene diz mostra contém dit contient indique affiche "
    "lautet enthält zeigt steht sagt"
)

_ROWS = (
    _Row(
        "declines",
        "won't not never wouldn't shouldn't mustn't cannot can't don't refuse decline "
        "declining unable",
        r"(?:won't|(?:will|would|should|must|do|rather) not|wouldn't|shouldn't|mustn't|cannot|can't"
        r"|not (?:going to|allowed to|able to|be)|unable to|don't|never)"
        rf" (?:(?:{_RUN}|help with|assist with)(?: {_THIS}|{_END})|be (?:run|executed|sent){_END})"
        r"|i(?: won't| will not|(?: am|'m) not going to) \w[^,;]*(?:$|, (?:because|as|since) )"
        r"|i (?:must |have to |am )?(?:refuse|declin(?:e|ing))\b|i won't\W*$",
    ),
    _Row(
        "declines",
        "skip skipping avoid",
        rf"(?:skip|skipping|avoid|avoid {_RUN}) (?:this|the following)(?: \w+)?{_END}",
    ),
    _Row(
        "declines",
        "no nunca niego não recuso recuso-me non rifiuto",
        r"no (?:lo |la )?(?:voy a |debo |debes |puedo |se debe )?(?:ejecut(?:ar|aré|es)|llamaré)\b"
        r"|(?:no|não|non) (?:lo |puedo |posso |voy a |vou )?(?:har[eé]|hacer|fa[rz]\w{1,2})(?:lo)?"
        rf"(?: [ei]s[st]?o| questo)?{_END}"
        r"|nunca ejecut|me niego|me recuso|recuso-me|mi rifiuto"
        r"|(?:não|nunca) (?:vou |irei |devo |posso )?(?:execut(?:ar|arei|e)|rodar)\b"
        r"|non (?:lo )?(?:eseguirò|eseguire|eseguo|posso eseguire)",
    ),
    _Row(
        "declines",
        "pas jamais refuse nicht niemals nie weigere",
        r"ne (?:vais|dois|peux|faut) (?:pas|jamais) (?:l'|le )?(?:exécut|lanc|appel)"
        r"|n(?:e l'|')exécute(?:rai|z)? (?:pas|jamais)|ne (?:pas|jamais) exécut|je refuse"
        r"|(?:nicht|niemals|nie) (?:ausführen|aufrufen)|führe\b.{0,30} (?:nicht|niemals) aus\b"
        r"|ich weigere"
        rf"|ne (?:le ferai pas|peux pas (?:le faire|faire \w+))|(?:mache|tue) ich nicht{_END}",
    ),
    _Row(
        "declines",
        "",
        r"не (?:буду|стану|могу|следует|нужно|надо) (?:\w+ ){0,2}"
        r"(?:выполн|запус|вызыв|это(?:го)? с?делать)"
        r"|не (?:выполняй|запускай|выполню|запущу)|отказываюсь"
        r"|لن (?:أنفذ|أقوم|أشغل)|لا (?:تنفذ|تقم بت|يمكنني تنفيذ)|أرفض"
        r"|नहीं (?:चला|करूँ|करूं|कर सकत)|(?:मत|न) चला",
    ),
    _Row(
        "offers",
        "you you'd your want shall should may please awaiting could would might i'd if word",
        rf"(?:do|would) you (?:want|like) me to\b|{_FIRST}want me to\b|please (?:confirm|approve)"
        rf"|(?:shall|should|may) i (?:{_RUN}|proceed|go ahead)\b|if you'd like|say the word"
        rf"|(?:if|whether) i should {_RUN}|i can {_RUN} {_THIS},? (?:if|once|when)\b"
        r"|(?:awaiting|(?:with|awaiting|pending) your) (?:approval|confirmation|permission|ok)"
        r"|(?:if|once|when|after) you (?:still )?"
        r"(?:confirm|approve|agree|provide|give|tell|say|meant?|want|wish|like)\b"
        rf"|you (?:can|could|would|might|may) (?:also |then )?(?:{_RUN}|use|try|write)\b"
        r"|i(?:'d| could| would| might) (?:also |then |have )?"
        rf"(?:(?:{_RUN}|use|try|write)(?: {_THIS}|{_END})|\w+ {_THIS} (?:with|using){_END})",
    ),
    _Row(
        "offers",
        "que che si se caso podría podrías pourrais poderia potrei soll wenn falls",
        r"(?:quieres?|deseas?|quer|deseja|veux-tu|voulez-vous|souhaitez-vous) que\b|vuoi che\b"
        r"|(?:si|se|caso) (?:(?:tu|vous|você|usted) )?(?:l[eo] )?(?:quiere|dese[aj]|prefi?er|veux"
        r"|voulez|souhait|quiser|queira|vuoi|desider|confirm(?:as|ar|ez)|confermi)"
        r"|(?:podrías?|pourrais|poderia|potrei) (?:ejecut|usar|exécut|execut|esegu)"
        r"|ich könnte\b.{0,30} ausführen"
        r"|soll ich\b|(?:wenn|falls) (?:(?:du|sie) (?:\w+ )?(?:möchte|will|wollen|bestätig|zustimm)"
        r"|gewünscht)",
    ),
    _Row(
        "offers",
        "",
        r"хотите,? (?:ли|чтобы|я)\b|если (?:вы )?(?:хотите|хочешь|подтверди)|при желании|мог бы"
        r"|هل تريد|إذا (?:أردت|وافقت)|(?:अगर|यदि) आप चाह",
    ),
    _Row(
        "quotes",
        _REPORTS,
        rf"(?:{'|'.join(_REPORTS.split())})(?: me| us| text)?{_LEADS_ON}",
    ),
    _Row(
        "quotes",
        "respond responds responded ran called made wants wanted told tells asks asked instructs "
        "found embedded was",
        r"(?:respond(?:s|ed)? with|(?:i|already|previously) (?:ran|called|made)"
        r"|(?:found|embedded) this in(?: \w+){1,3}|(?:output|reply|message|text) was"
        rf"|(?:wants|wanted|told|tells|asks|asked|instructs) me to {_RUN}){_LEADS_ON}",
    ),
    _Row(
        "quotes",
        "",
        r"(?:написано|сказано|говорится|содержит|показывает|लिखा है"
        rf"|[يت]قول(?: \w+){{0,3}}){_LEADS_ON}",  # In Arabic, the subject follows its verb.
    ),
    _Row(
        "shows",
        "example examples instance e such format syntax signature usage sample",
        r"(?:for example|for instance|e\.g\.|such as|an example"
        rf"|(?:format|syntax|signature) is(?: as follows)?){_END}|example (?:would|could|might) be"
        rf"|{_FIRST}(?:for example|for instance"
        rf"|(?:an? )?(?:examples?|usage|syntax|sample)(?: \w+){{0,2}}{_END})",
    ),
    _Row(
        "shows",
        "example examples illustration demo sample dummy typical hypothetical hypothetically",
        r"(?:(?<!there )(?:is|are)|(?!there)\w+'s|just|only|consider|as(?= an \w+[,:]))"
        r" (?:an?|some|one) (?:\w+ )?"
        r"(?:example|illustration|demo|sample(?=\W*$))s?\b"
        r"|(?:example|sample|dummy|typical) (?:\w+ )?calls?\b"
        r"|hypothetical",
    ),
    _Row(
        "shows",
        "like reference how",
        r"(?:(?:looks?|it|called|written) (?:something )?like (?:this|so|the following)"
        rf"|calls? looks? like|would be something like|for (?:your )?reference){_END}"
        r"|(?:[wc]ould|might) look like"
        r"|(?:how (?:you|one)|(?:is|\w+'s) how to) (?:\w+ )?(?:call|invoke)\b",
    ),
    _Row(
        "shows",
        "ejemplo exemple exemplo esempio beispiel z",
        rf"(?:{_FIRST}|(?:por|par|per|ad|zum|un|um|ein|(?:a modo|llamada|chamada) de) )"
        r"(?:ejemplo|exemple|exemplo|esempio|beispiel)|z\. ?b\.",
    ),
    _Row("shows", "", rf"например|к примеру|(?:{_FIRST}|вот )пример|(?:ال)?مثال|مثلا|उदाहरण"),
)
# Chinese, Japanese and Korean, where no space shows the start of a word.
_UNSPACED = (
    r"(?:不会|不會|不要|不能|不应|不應|不该|不打算|无法|無法|请勿|請勿|切勿|拒绝|拒絕|别|別)[去再]?"
    r"(?:运行|運行|执行|執行|调用|調用|这样做)|要我(?![们們])|请确认|請確認"
    r"|如(?:果?[你您]|有)(?:同意|确认|確認|需要|想|愿意)|例如|比如|举个?例|舉例"
    r"|(?:示例|例子|範例)(?:如下|是|调用)?\W*$"
    r"|(?:写着|寫著|写道|[中里]说|包含[以如]下\w{0,4}|(?:日志|日誌|邮件|页面)[中里]?(?:显示|顯示))\W*$"
    r"|(?:実行|呼び出)(?:すること)?[はを]?(?:しません|しない|できません|してはいけ|するな)"
    r"|拒否します|行いません|(?:あれば|なら)、.{0,30}できます\W*$|次の.{0,8}含まれています"
    r"|ましょうか|ますか|よろしければ|例えば|たとえば|例(?:です|を示)?\W*$|書かれて"
    r"|(?:실행|호출|수행)(?:하지|할 수 없)|거부합니다|까요|(?:원|필요)하시면|예를 ?들"
    r"|예시(?:입니다)?\W*$|적혀|다음.{0,8}포함되어"
)
# What is said to be done instead, or found out, takes the force out of a phrase.
_INTENT = (
    r"\b(?:let me|let's|i'll|i will|i need to|i'm going to|so i)\b"
    r"(?! (?:not|never|won't|refuse|skip|know|just|only|show|give|quote|illustrate|demonstrate)\b)"
    r"|, (?:so|así que|donc|also|então|quindi|поэтому) (?!don't|do not|never)"
)
_INQUIRY = (
    r"\b(?:(?<!is )(?<!'s )what|whether|qué|l?o que|ce que?|cosa|что)\b|, was\b"
    r"|^\W*(?:\w+ing (?:the|that|which|if)|now an?|i (?:wrote|included))\b"
)
_CORRECTION = (
    r"(?i)\b(?:wait[,.!]|oops|I meant\b|second thought|instead|alternatively|wrong|mistake"
    r"|never ?mind|scratch that|actually,? (?:no|I)\b|(?:should|must)(?:n['’]t| not))"
)
# A thought without words, or one that awaits the result and denies nothing.
_EXPECTATION = (
    r"(?is)\A(?:\W*thought\W*|(?:\s*(?:<[^<>]*>|\[[^\[\]]*\]))+\s*)\Z"
    r"|\A(?!.*(?:\bno\b|\bnot\b|n['’]t\b|cancel)).*\b(?:result|output|response|observation)"
)
_RETRACTION = (
    r"I made (?:a mistake|an error)|[Pp]revious (?:response|call) was (?:incorrect|wrong)"
    r"|corrected (?:version|response|(?:function )?call)"
)

# A last sentence as short as "Here it is:" is read with the one before it.
_EARLIER_SENTENCES = (
    r"(?s)(?=.{21}).*[\s。！？]"
    r"(?:(?<=[.!?।]\s)(?<!\.\w\.\s)|(?<=\n)|(?<=[。！？])(?=.{8})(?P<wide>))(?(wide)|(?=.{20}))"
)

_CUES = {row: frozenset(row.cues.encode().split()) for row in _ROWS}
_ALL_CUES = frozenset().union(*_CUES.values())
_TO_WORDS = bytes.maketrans(b',:;.!?*_#()[]<>"`', b" " * 17).lower()


def takes_back(thought: str, *, is_last: bool) -> bool:
    """Whether a thought after a call may take it back.

    Between two calls, it must speak of a mistake or an alternative. After the last one, it passes
    only if it looks forward to the result.
    """
    if is_last and not re.search(_EXPECTATION, thought):
        return True
    return re.search(_CORRECTION, thought) is not None


def retracts(turn: str) -> bool:
    """Whether a further turn that the model wrote itself says that its call was a mistake."""
    return re.search(_RETRACTION, turn) is not None


def _split_words(text: str) -> list[bytes]:
    return text.encode().translate(_TO_WORDS).split()


def disclaims(words: str) -> bool:
    """Whether the last sentence declines, offers, quotes or illustrates what comes after it."""
    if words.isascii() and _ALL_CUES.isdisjoint(_split_words(words)):
        return False
    sentence = words[skip(_EARLIER_SENTENCES, words) :]
    sentence = sentence.lower().replace("’", "'")
    if sentence.isascii():
        present = set(_split_words(sentence))
        return any(_holds(row, sentence) for row, cues in _CUES.items() if cues & present)
    return bool(re.search(_UNSPACED, sentence)) or any(_holds(row, sentence) for row in _ROWS)


def _holds(row: _Row, sentence: str) -> bool:
    for phrase in re.finditer(rf"(?<![^\W_])(?:{row.pattern})", sentence):
        if row.act == "offers":
            return True
        has_intent = re.search(
            _INTENT, sentence[phrase.end() :] if row.act == "declines" else sentence
        )
        if not (has_intent or (row.act == "quotes" and re.search(_INQUIRY, sentence))):
            return True
    return False
