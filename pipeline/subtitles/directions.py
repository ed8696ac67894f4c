"""Taking stage directions and sarcasm marks out of a text. "(sarcastically)" or "[laughter]" would give a label away.

Brackets can also hold words that are spoken, as in "it is (nearly) done". Those stay.
"""

import re

DIRECTIONS = "directions"  # the column that keeps what was taken out; no model reads it

# How a line is said, and what is heard around it. A stem stands for every word that starts with it.
_STEMS = """sarcas sarc\\b sarkas iron[iy] ir[oó]n[ií] sardonic facetious snark snide mock deadpan
mimic imitat teas[ei] shudder growl squeal shriek
laugh chuckl giggl snicker snigger cackl guffaw chortl scoff snort sneer smirk smil[ei] applau whoop jeer
sigh(?!t) groan moan grunt gasp(?![ae]r) whimper sniff sneez cough yawn gulp burp belch exhal inhal
whisper mutter mumbl murmur stammer stutter slur shout yell(?!ow|en) scream exclaim whistl hiccup shush
inaudibl indistinct unintelligibl crosstalk chatter muffl overlapp voice-?over off-?screen narrat
angr annoy excited nervous exasperat unenthus enthusiastic monoton cheerful sheepish hesitant incredul dismissiv
creak thud clatter rustl rumbl beep buzz honk squeak screech chim[ei]
lach(?:t|en|end) gelächter seufz flüster stöhn kicher risas? r[ií]e\\b suspir aplau susurr rire soupir
chuchot risat risos"""
_WORDS = """dryly drily wryly flatly coldly bitterly smugly softly quietly loudly sadly weakly sternly firmly sweetly
archly icily grumpily crossly gleefully sullenly wearily curtly tersely gruffly haughtily slyly coyly glumly sourly
acidly tartly shyly impatiently defensively pointedly condescendingly patronizingly dramatically innocently
joking jokingly playfully grins grinning winks winking shrugs nods eyeroll rolls rolling pause pauses beat silence
cheers cheering cheer clap claps clapping boos booing crying cries sobs sobbing pants panting breathes breathing clears
hums humming sings singing speaks speaking music musik musique música musica plays playing rings ringing knocks
knocking slams opens closes barks barking footsteps thunder gunshot gunshots static noise accent voice tone audience
crowd canned rimshot continues"""
_DIRECTION_WORD = re.compile(
    rf"\b(?:{'|'.join(_STEMS.split())}|(?:{'|'.join(_WORDS.split())}|air quotes|on (?:the )?(?:phone|tv|radio))\b)|笑",
    re.I,
)
_SPEECH = re.compile(
    r"\b(?:i|me|my|you|your|we|our|not|yes|yeah|please|sorry|maybe|\w+n['\u2019]t|(?:it|that)['\u2019]s)\b"
    r"|^(?:and|but|or|so|no|if|which|just|the one)\b|[?!]$",
    re.I,
)
# Adverbs that say how much or how surely, and are spoken. Any other tells how a line is said.
_SPOKEN_ADVERBS = """nearly really actually mostly only hardly barely partly probably possibly apparently supposedly
allegedly literally obviously honestly seriously frankly finally usually rarely currently formerly previously recently
hopefully luckily fortunately unfortunately thankfully technically basically totally completely absolutely definitely
certainly slightly exactly roughly approximately eventually especially naturally presumably arguably officially
accidentally legally relatively entirely early daily weekly monthly yearly family likely ugly silly lovely"""
_MANNER = re.compile(rf"(?:very )?(?!(?:{'|'.join(_SPOKEN_ADVERBS.split())})$)[a-z]{{3,}}ly")
_ACTION = re.compile(
    r"(?!(?:the|a|an|in|on|at|for|to|of|all|some|both|two|three|like|including|as|\d\S*) )"
    r"(?:\S+ ){0,3}?(?!\w*things?\b|always|sometimes|perhaps|thanks)[^\W\d]{2,}(?:[^\Wsui]s|ing)\b",
    re.I,
)  # "door bangs", "nodding"
_MARK = (
    r"[(\[] ?[!?]{1,3} ?[)\]]|⸮|</?(?:sarcasm|sarc|irony)>|</s>"
    r"|(?<![\w/])/(?:s|sarc|sarcasm|j)(?![\w/])|(?<!\w)#(?:sarcasm|sarcastic|irony|ironic)\b"
)
_CANDIDATE = re.compile(
    rf"(?P<mark>{_MARK})|\[\[?[^\[\]]{{1,200}}\]\]?|\(\(?[^()]{{1,200}}\)\)?|\uff08[^\uff08\uff09]{{1,200}}\uff09"
    r"|【[^【】]{1,200}】|(?<![\w*])\*{1,2}[^*]{1,80}\*{1,2}(?![\w*])|<[^<>]{1,80}>|\{[^{}]{1,80}\}",
    re.I,
)
_BRACKETS = "[]()\uff08\uff09【】*<>{} \n"
_SENTENCE_ENDS = '.!?…)]*"\u201d'
# After one of these words a sentence is unfinished, so a word in stars there is stressed, and no direction.
_NEEDS_MORE = re.compile(
    r"\b(?:i|you|he|she|it|we|they|who|am|is|are|was|were|be|been|has|have|had|do|does|did|will|would|can|could|to"
    r"|not|never|always|just|still|even|really|actually|literally|so|very|a|an|the|my|your|his|her|our|their|no|of"
    r"|in|for|with|about|than|and|or|stop|stops|stopped|start|started|keep|keeps|kept|\w+['\u2019](?:t|m|s|re|ve|ll|d))$",
    re.I,
)
_STRONG_WORD = re.compile(rf"\b(?:{'|'.join(_STEMS.split())})", re.I)
_THIRD_PERSON = re.compile(r"[^\W\d]+[^\Wsui]s\b")  # "sighs", "rolls eyes"
LONGEST_INSIDE = 4  # words of a direction in the middle of a sentence, unless it starts like one
LONGEST_ACRONYM = 5


def names_a_direction(text: str) -> bool:
    return bool(_DIRECTION_WORD.search(text))


def _stands_apart(match: re.Match[str]) -> bool:
    """Whether it is no part of a sentence: it opens a row, or follows the end of one."""
    before = match.string[max(0, match.start() - 8) : match.start()].rstrip(" -")
    if match.string.startswith((",", ";"), match.end()):
        return False
    return not before or before[-1] in f"\n:{_SENTENCE_ENDS}"


def _is_conventional(match: re.Match[str], content: str) -> bool:
    """Whether subtitles' conventions make it a direction, whatever its words are."""
    if match[0][0] in "[【":
        return not match.string[match.start() - 1 : match.start()].isalnum()  # which is an index, as in a[first]
    ends_a_clause = match.end() == len(match.string) or match.string[: match.start()].rstrip().endswith(",")
    is_action = bool(_ACTION.match(content)) and (ends_a_clause or _stands_apart(match))
    if match[0][0] not in "(\uff08":
        return is_action and match[0][0] == "*"
    is_shouted = content.isupper() and len(content) > LONGEST_ACRONYM and not match.string.isupper()
    return is_action or is_shouted or (_stands_apart(match) and not content.endswith("."))


def _is_stressed(match: re.Match[str], content: str) -> bool:
    """Whether words in stars are part of their sentence, as in "She was *yelling* at him"."""
    before = match.string[max(0, match.start() - 30) : match.start()].rstrip()
    after = match.string[match.end() :].lstrip()
    if not before[-1:].isalnum():  # it opens a sentence or a clause
        is_a_subject = content.endswith("ing") or bool(re.match(r"(?:is|was|are|were|\w+n['\u2019]t)\b(?!.*\?)", after))
        return after[:1].islower() and is_a_subject
    if _NEEDS_MORE.search(before):
        return bool(after) or not _THIRD_PERSON.match(content) or not re.search(r"\b(?:it|you|so|no)$", before, re.I)
    if " " in content and _THIRD_PERSON.match(content):
        return False
    return after[:1].islower() or (not _THIRD_PERSON.match(content) and (bool(after) or content.endswith("ing")))


def _is_an_aside(content: str) -> bool:
    """Whether words in brackets inside a written sentence are its own, though one could name a sound or a manner."""
    words = content.split()
    if re.search(r"sarcas|sarkas", content, re.I) or all(map(names_a_direction, words)):
        return content.istitle() and not _STRONG_WORD.match(content)  # a name, like (Thunder)
    is_a_phrase = "," in content or re.match(r"(?:the|a|an|\w+ly) (?!\w+ly$)", content) or len(words) > LONGEST_INSIDE
    acts = names_a_direction(words[0]) and (_STRONG_WORD.match(content) or _THIRD_PERSON.match(content))
    is_heard = names_a_direction(words[-1]) and words[-1].lower().endswith(
        ("s", "ing", "ly", "voice", "tone", "accent")
    )
    return content.istitle() or not (acts or (is_heard and not is_a_phrase))


def _is_direction(match: re.Match[str], in_subtitles: bool) -> bool:
    if match["mark"]:
        return True
    content = match[0].strip(_BRACKETS)
    is_square = match[0][0] in "[【"
    is_known = names_a_direction(content)
    if is_square and is_known:
        return True
    if _SPEECH.search(content) or sum(map(str.isalpha, content)) < (1 if is_known else 2):
        return False
    is_inside = not _stands_apart(match)
    if match[0][0] == "*" and _is_stressed(match, content):
        return False
    if is_known and is_inside and not in_subtitles and match[0][0] == "(" and _is_an_aside(content):
        return False
    if is_known:
        is_short = len(content.split()) <= LONGEST_INSIDE
        return is_short or not is_inside or bool(_DIRECTION_WORD.match(content))
    if match[0][0] in "([" and _MANNER.fullmatch(content.lower() if content.isupper() else content):
        return is_square or not is_inside or content.isupper() or (in_subtitles and not content.endswith("ally"))
    if in_subtitles:
        return _is_conventional(match, content)
    return is_square and bool(_ACTION.match(content))


def split_directions(text: str, in_subtitles: bool = False) -> tuple[str, list[str]]:
    """Returns what is spoken, and the directions as they were written.

    Subtitles have conventions: square brackets, and round ones that stand apart from the sentences, are not speech.
    Any other text loses only what is known by its words or their form.
    """
    directions = []

    def take(match: re.Match[str]) -> str:
        if not _is_direction(match, in_subtitles):
            return match[0]
        directions.append(" ".join(match[0].split()))
        return "\0"

    marked = _CANDIDATE.sub(take, text)
    if not directions:
        return text, []
    first, *others = (piece.strip() for piece in marked.split("\0"))
    pieces = [first]
    for piece in filter(None, others):
        if re.match(r"[,;:!?]|\.(?![.\w])", piece):
            follows_a_word = pieces[-1] and pieces[-1][-1] not in ",;:.!?"
            pieces.append(piece if follows_a_word else piece[1:])
        else:
            pieces.append(f" {piece}")
    return "".join(pieces).strip(), directions
