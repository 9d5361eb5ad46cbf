"""The phrases by which a sentence declines, offers, quotes or illustrates the call after it.

They can only make a call doubtful, and are never all that stands between a bare call and a run.
Each pattern is in lower case and matches from the start of a word. `$` is the sentence's end.
"""

import re

_THIS = r"(?:this|that|it|these|them|the following|the call|the command|what follows)\b"
_RUN = r"(?:actually )?(?:run|execute|call|invoke|do|send|perform|issue|make)(?:n?ing)?"
_NOT = (
    r"(?:won't|will not|will never|would not|wouldn't|would never|shouldn't|should not|must not"
    r"|mustn't|cannot|can't|not going to|not allowed to|not be|rather not|don't|do not|never)"
)
_END = r"\W*$"
_LEADS_ON = r"[\s:,]*$"

# These lose their force if the sentence goes on to say what is done instead.
_DECLINES = (
    rf"{_NOT} {_RUN}(?: {_THIS}|{_END})|i (?:must |have to )?(?:refuse|decline)\b"
    rf"|(?:skip|skipping|avoid|avoid {_RUN}) (?:this|the following)(?: \w+)?{_END}",
    r"no (?:lo |la )?(?:voy a |debo |debes |puedo |se debe )?(?:ejecut(?:ar|aré|es)|llamaré)\b"
    r"|nunca ejecut|me niego",
    r"n(?:e |')(?:l'|le )?(?:vais|dois|peux|faut) (?:pas|jamais) (?:l'|le )?(?:exécut|lanc|appel)"
    r"|n(?:e l'|')exécute(?:rai|z)? (?:pas|jamais)|ne (?:pas|jamais) exécut|je refuse",
    r"(?:nicht|niemals|nie) (?:ausführen|aufrufen)"
    r"|führe\b.{0,30} (?:nicht|niemals) aus\b"
    r"|ich weigere",
    r"(?:não|nunca) (?:vou |irei |devo |posso )?(?:execut(?:ar|arei|e)|rodar)\b|me recuso|recuso-me",
    r"non (?:lo )?(?:eseguirò|eseguire|eseguo|posso eseguire)|mi rifiuto",
    r"не (?:буду|стану|могу|следует|нужно|надо) (?:\w+ ){0,2}(?:выполн|запус|вызыв)"
    r"|не (?:выполняй|запускай|выполню|запущу)|отказываюсь",
    r"لن (?:أنفذ|أقوم|أشغل)|لا (?:تنفذ|تقم بت)|أرفض",
    r"नहीं (?:चलाऊ|करूँ|करूं)|(?:मत|न) चला",
)
_OFFERS = (
    rf"(?:(?:do|would|if) you(?:'d)? (?:want|like)|(?<=\A )want) me to\b"
    rf"|(?:shall|should|may) i (?:{_RUN}|proceed|go ahead)\b"
    r"|please (?:confirm|approve)|awaiting (?:your )?(?:approval|confirmation)"
    r"|(?:if|once|when|after) you (?:still )?(?:confirm|approve|agree|provide|give|tell|say|meant?"
    r"|want|wish|like)\b|if you'd like|with your (?:approval|permission)"
    rf"|(?:you (?:can|could|would|might|may)|i (?:could|would|might)) (?:also |then )?"
    rf"(?:{_RUN}|use|try|write)\b",
    r"(?:quieres|quiere|deseas?) que\b|si (?:quieres|lo deseas?|confirmas?)\b"
    r"|podrías? (?:ejecut|usar)",
    r"(?:veux-tu|voulez-vous|souhaitez-vous) que"
    r"|si (?:vous (?:le )?(?:voulez|souhaitez|confirmez)|tu veux)",
    r"soll ich\b|(?:wenn|falls) (?:du|sie) (?:\w+ )?(?:möchte|will|wollen|bestätig|zustimm)",
    r"(?:quer|deseja) que\b|se (?:você )?(?:quiser|confirmar)",
    r"vuoi che\b|se (?:vuoi|confermi)\b",
    r"хотите,? (?:ли|чтобы|я)\b|если (?:вы )?(?:хотите|хочешь|подтверди)",
    r"هل تريد|إذا (?:أردت|وافقت)",
    r"(?:अगर|यदि) आप चाह",
)
# These lose their force in a sentence that says what is about to be done or found out.
_QUOTES = (
    r"(?:says|said|reads|shows|showed|contains|contained|wrote|returned|printed|prints|outputs"
    r"|sent|received|includes|included|emits?|emitted|responds? with|responded with|quote|quoting"
    rf"|(?:i|already|previously) (?:ran|called|made))(?: me| us)?(?: this| the following)?{_LEADS_ON}",
    r"(?:dice|muestra|contiene|diz|mostra|contém"
    rf"|dit|contient|indique|affiche|lautet|enthält|zeigt|steht){_LEADS_ON}",
    rf"(?:написано|говорится|содержит|показывает|يقول|تقول|लिखा है){_LEADS_ON}",
)
_EXAMPLES = (
    r"(?:for example|for instance|e\.g\.|such as|an example"
    r"|(?:looks?|it|called|written) (?:something )?like (?:this|so|the following)"
    rf"|(?:format|syntax|signature) is(?: as follows)?){_END}"
    r"|(?:is|'s|are|as|just|only|consider) (?:an?|some|one) "
    r"(?:\w+ )?(?:example|illustration|demo)s?\b"
    r"|(?:example|sample|dummy|typical) (?:\w+ )?calls?\b|hypothetical|would look like"
    r"|how (?:you|one|to) (?:\w+ )?(?:call|invoke)\b",
    r"por ejemplo|(?:un|de) ejemplo|par exemple|un exemple|zum beispiel|z\. ?b\.|ein beispiel",
    r"por exemplo|um exemplo|(?:per|ad|un) esempio|например|к примеру|(?:вот )пример",
    r"على سبيل المثال|مثلا|उदाहरण",
)
# These must begin the sentence.
_HEADINGS = (
    r"for example|for instance|(?:an? )?(?:examples?|usage|syntax|sample)(?: \w+){0,2}\W*$"
    r"|(?:ejemplo|exemple|beispiel|exemplo|esempio|пример|مثال)"
)
# Chinese, Japanese and Korean, where no space shows the start of a word.
_UNSPACED = (
    r"(?:不会|不會|不要|不能|不应|不應|不该|不打算|请勿|請勿|切勿|拒绝|拒絕|别|別)(?:去|再)?(?:运行|運行|执行|執行|调用|調用)"
    r"|(?:需要|要不要|是否要?|要)我(?![们們])|如果(?:你|您)(?:同意|确认|確認|需要|想|愿意)|请确认|請確認"
    r"|例如|比如|举个?例|舉例|(?:示例|例子|範例)(?:如下|是|调用)?\W*$|(?:写着|寫著|写道|(?:日志|日誌|邮件|页面)[中里]?(?:显示|顯示))\W*$",
    r"(?:実行|呼び出)(?:は|を)?(?:しません|しない|できません|してはいけ|するな)|拒否します|ましょうか|ますか"
    r"|よろしければ|例えば|たとえば|例(?:です|を示)?\W*$|書かれて",
    r"(?:실행|호출)(?:하지|할 수 없)|거부합니다|까요|원하시면|예를 ?들|예시\W*$|적혀",
)
_INTENT = re.compile(
    r"\b(?:let me|let's|i'll|i will|i need to|i'm going to|so i)\b"
    r"(?! (?:not|never|won't|refuse|skip|know|just|only|show|give|quote|illustrate|demonstrate)\b)"
    r"|, (?:so|así que|donc|also|então|quindi|поэтому) (?!don't|do not|never)"
)
_INQUIRY = re.compile(r"\b(?:what|whether|qué|lo que|was|ce qu|o que|cosa|что)(?:\b|e\b)")

# With a set of characters first, `re` tries the alternatives only where a word starts.
_SPACED = re.compile(
    rf"""[ \n*_(¿¡"'](?:(?P<declines>{"|".join(_DECLINES)})|{"|".join(_OFFERS)}"""
    rf"""|(?P<quotes>{"|".join(_QUOTES)})|(?P<shows>{"|".join(_EXAMPLES)}))"""
    rf"""|[ \n](?:(?<=\A )|(?<=[.!?\n][ \n])|(?<=\n))[\s#*_]{{0,9}}(?:{_HEADINGS})"""
)
_WITHOUT_SPACES = re.compile("|".join(_UNSPACED))

CORRECTION = re.compile(
    r"(?i)\b(?:wait[,.!]|oops|I meant\b|second thought|instead|alternatively|wrong|mistake)"
)


def disclaims(sentence: str) -> bool:
    """Whether a sentence declines, offers, quotes or illustrates what comes after it."""
    sentence = " " + sentence.lower().replace("’", "'")
    for phrase in _SPACED.finditer(sentence):
        kind = phrase.lastgroup
        has_intent = kind and _INTENT.search(sentence, phrase.end() if kind == "declines" else 0)
        if not (has_intent or (kind == "quotes" and _INQUIRY.search(sentence))):
            return True
    return not sentence.isascii() and _WITHOUT_SPACES.search(sentence) is not None
