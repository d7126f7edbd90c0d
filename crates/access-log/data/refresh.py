#!/usr/bin/env python3
"""Rewrites bots.tsv, browsers.tsv and systems.tsv from their upstream packages.

Usage: refresh.py CRAWLER_USER_AGENTS_JSON BOWSER_DIR (Python 3.11 or later)
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from re import _parser  # type: ignore[attr-defined]  # Private, so it has no stubs.
from typing import Any

# A name, a pattern and its flags; or a bot's name, its category and a pattern.
Row = tuple[str, str, str]
# What the regex parser yields: operators, each with an argument of its own shape.
Nodes = Iterable[tuple[object, Any]]

# Upstream patterns that also match people's browsers, with what replaces them (None: nothing).
NARROWED = {
    # Phone models and Android build numbers.
    r"AP3A\.240617\.008": None,
    "Butterfly": r"Butterfly/",
    "Fever": r"Fever/",
    "Magellan": r"^Magellan",
    "Nitro-": r"Nitro-Optimizer|compatible; Nitro-",
    "Odin;": r"compatible; Odin;",
    "Sonic": r"Sonic/|RankSonic",
    r"008\/": r"^008/| 008/",
    "focus": "focus/",
    "swing": r"swing[/(]",
    "coast": "coast/",
    "silk": r"silk[/-]",
    "opera": r"opera[/ ]",
    "phantom": None,
    # The end of many bots' names.
    r"dbot\)": None,
    # Browsers, and apps that show pages to a person.
    r"Code\/1\.": None,
    "Fluid": None,
    "MetaIAB Facebook": None,
    r"Notion\/": r"^Notion/",
    "Sogou": r"Sogou [a-z ]+spider|Sogou [a-z ]+Spider",
    r"Trae\/": None,
    r"Tumblr\/": r"^Tumblr/",
    r"Valve\/Steam": r"^Valve/Steam",
    "Viber": r"^Viber",
    "WhatsApp": r"^WhatsApp",
    r"mail\.ru": None,
}

# Where a pattern, or upstream's own name, is not what the agent is known as.
RENAMED = {
    "yandex.com/bots": "YandexBot",
    "pinterest.com/bot": "Pinterestbot",
    "Slurp": "Yahoo! Slurp",
    "Y!J": "Yahoo! Japan",
    "developers.google.com/+/web/snippet": "Google Snippet",
    "https://developers.cloudflare.com/security-center": "Cloudflare Security Center",
    "filterdb.iss.net/crawler": "oBot",
    "sindresorhus/got": "got",
    "www.uptime.com": "Uptime.com",
    "compatible; Odin": "Odin",
    "pingdom": "Pingdom",
    "claudebot": "ClaudeBot",
    "wget": "Wget",
    "air.ai/scanning": "air.ai",
    "cypex.ai/scanning": "cypex.ai",
    "collection@infegy.com": "Infegy",
    "scraping@nytimes.com": "nytimes.com",
    "loc.gov/programs/web-archiving": "loc.gov",
    "productsup.io/crawler": "Productsup",
    "visionheight.com/scan": "visionheight.com",
    "compatible; Nitro": "NitroPack",
    "Nitro-Optimizer": "NitroPack",
    "Spider": "spider.com",
    "Datadog Synthetic": "DatadogSynthetics",
    "Dark Visitor": "Known Agent",
    "elmahio-uptimebot": "elmah.io Uptime Monitoring",
    "FedReporter Bot for FFIEC": "FedReporterDataBot",
    "Kangaroo Bot": "KangarooBot",
    "l9explore": "LeakIX",
    "l9scan": "LeakIX",
    "Qwantify": "Qwantbot",
    "Server Density Service Monitoring": "ServerDensity",
    "SSL Labs (https://www.ssllabs.com": "SSL Labs",
    "SnapURLPreview": "Snap URL Preview Service",
    "008": "80legs",
    "Microsoft Edge": "Edge",
    "Samsung Internet for Android": "Samsung Internet",
    "NAVER Whale Browser": "Whale",
    "Chrome OS": "ChromeOS",
}

# The first of these tags that a bot has upstream gives its category. With none, it is "other".
TAGS = {
    "ai-crawler": "ai_training",
    "search-engine": "search",
    "feed-reader": "feed",
    "social-preview": "preview",
    "monitoring": "monitor",
    "scanner": "scanner",
    "http-library": "library",
    "browser-automation": "library",
    "seo": "seo",
}
# Upstream has one tag for all of AI, and a few tags that we disagree with.
RECATEGORISED = {
    "ai_search": (
        "OAI-SearchBot, Claude-SearchBot, PerplexityBot, AISearchBot, Amzn-SearchBot, "
        "AzureAI-SearchBot, Aranet-SearchBot, Anomura, atlassian-bot, Channel3Bot, "
        "Cloudflare-AutoRAG, Google-CloudVertexBot, iAskBot, iaskspider, KendraBot, LinerBot, "
        "LinkupBot, meta-webindexer, PhindBot, ShapBot, TavilyBot, YouBot, ZanistaBot"
    ),
    "ai_user": (
        "ChatGPT-User, Claude-User, Claude-Web, Perplexity-User, MistralAI-User, Amzn-User, "
        "IsonAI-User, Manus-User, DuckAssistBot, Gemini-Deep-Research, Google-NotebookLM, "
        "Google-Agent, Google-Gemini-CLI, GoogleAgent-Mariner, "
        "Amazon-Bedrock-AgentCore-Browser, AmazonBuyForMe, bigsur.ai, cohere-ai, Devin, "
        "kagi-fetcher, meta-externalfetcher, opencode-smartfetch, Poggio-Citations, TwinAgent"
    ),
    "ai_training": ("Amazonbot, Diffbot, ImagesiftBot, omgili, PanguBot, Timpibot, webzio"),
    "feed": ("Newsify Feed Fetcher, AwarioRssBot"),
    "preview": ("gotosocial, Chirp, Fedineko"),
    "library": ("Indy Library, minicrawler"),
    "monitor": ("AdminLabs, Ghost Inspector, vu-server-health-scanner"),
    "scanner": (
        "InternetMeasurement, researchscan.comsys.rwth-aachen.de, Odin, Hello World, Qualys, "
        "FastDAST, ModatScanner, GenomeCrawlerd, CloudflareRadarURLScanner, RepoLookoutBot"
    ),
    "other": (
        "WordPress, Amazon CloudFront, AppEngine-Google, "
        "Chrome Privacy Preserving Prefetch Proxy, CloudFlare-Prefetch, Let's Encrypt, Stripe, "
        "PayPal, Zapier, IFTTT, Bitbucket-Webhooks, Svix-Webhooks, Recurly Webhooks, "
        "Zendesk Webhook, Shopify-Captain-Hook, SendGrid Event API, Mollie HTTP client, "
        "Google-Apps-Script, GoogleDocs, Mediatoolkitbot, Buck"
    ),
}

# Bowser's tests for these are code, not patterns.
CODED = {
    "Android Browser": [("android.*applewebkit", "i")],
    "Brave": [(r"\bbrave", "i")],
    "DuckDuckGo": [(r"\b(ddg|duckduckgo)/", "i")],
}
# An iPad that asks for desktop pages says Macintosh, but only iOS has these browsers.
IOS_BROWSERS = [("iOS", token, "") for token in ("CriOS/", "EdgiOS/", "FxiOS/")]
# What Bowser has no name for.
MORE_BROWSERS = [
    *((name, name, "") for name in ("Konqueror", "Lynx", "ELinks", "w3m", "Dillo", "NetSurf")),
    ("Links", "^Links (", ""),
    ("NetFront", "NetFront", ""),
    ("UC Browser", "UCWEB", ""),
]
# These also say Chrome or Safari, so they go before Bowser's. Most are browsers inside apps.
FIRST_BROWSERS = [
    (name, token, "")
    for name, tokens in {
        "Instagram": ["Instagram #"],
        "Threads": [" Barcelona #"],
        "Facebook": ["FBAN/", "FBAV/", "FB_IAB/", "MetaIAB"],
        "TikTok": ["musical_ly", " trill_#"],
        "Snapchat": ["Snapchat/"],
        "LinkedIn": ["LinkedInApp"],
        "Pinterest": ["[Pinterest/"],
        "X": ["Twitter for iP", "TwitterAndroid"],
        "Telegram": ["Telegram-Android/"],
        "LINE": [" Line/#"],
        "KakaoTalk": ["KAKAOTALK"],
        "NAVER": ["NAVER(inapp"],
        "Weibo": ["__weibo__"],
        "DingTalk": ["DingTalk/"],
        "Alipay": ["AlipayClient/"],
        "Baidu": ["baiduboxapp/"],
        "Google Search": [" GSA/"],
        "Huawei Browser": ["HuaweiBrowser/"],
        "Quark": [" Quark/"],
        "Midori": ["Midori/"],
    }.items()
    for token in tokens
]
# HarmonyOS also says Android.
HARMONY = ("HarmonyOS", "HarmonyOS", "")
MORE_SYSTEMS = [(name, name, "") for name in ("FreeBSD", "NetBSD", "OpenBSD", "Symbian")]


def spellings(nodes: Nodes) -> list[str]:
    """The patterns in our syntax (see README.md) that stand for a parsed regex."""
    found = [""]
    for op, arg in nodes:
        found = [head + tail for head in found for tail in choices(str(op), arg)]
    return found


def choices(op: str, arg: Any) -> list[str]:
    match op:
        case "LITERAL" if chr(arg) not in "^$*#\t":
            return [chr(arg)]
        case "AT":
            return {"AT_BEGINNING": ["^"], "AT_END": ["$"], "AT_BOUNDARY": [" ", "("]}[str(arg)]
        case "CATEGORY":
            return {"CATEGORY_DIGIT": ["#"], "CATEGORY_SPACE": [" "]}[str(arg)]
        case "IN":
            return [text for node in arg for text in spellings([node])]
        case "NOT_LITERAL":
            return [""]
        case "SUBPATTERN":
            return spellings(arg[3])
        case "BRANCH":
            return [text for branch in arg[1] for text in spellings(branch)]
        case "MAX_REPEAT" | "MIN_REPEAT":
            return ["", *spellings(arg[2])] if arg[1] == 1 else ["#*" if is_digit(arg[2]) else "*"]
    sys.exit(f"cannot translate {op} {arg}: teach `choices`, or put the pattern in NARROWED")


def is_digit(nodes: Nodes) -> bool:
    return repr(nodes) == repr(_parser.parse(r"\d"))


def patterns(upstream: str) -> list[str]:
    regex = NARROWED.get(upstream, upstream)
    texts = spellings(_parser.parse(regex)) if regex else []
    return list(dict.fromkeys(re.sub(r"\*+", "*", text).rstrip("*") for text in texts))


def bots(path: Path) -> Iterator[Row]:
    overrides = {name: kind for kind, names in RECATEGORISED.items() for name in names.split(", ")}
    known: dict[str, tuple[str, str]] = {}
    for entry in json.loads(path.read_text()):
        tagged = next((kind for tag, kind in TAGS.items() if tag in entry["tags"]), "other")
        texts = patterns(entry["pattern"])
        names = [re.split(r"\*|/#| \(", text)[0].strip("^$/;-() ") for text in texts]
        # Spellings that differ only in case share the name that upstream's examples use.
        examples = " ".join(entry["instances"])
        for text, name in zip(texts, names, strict=True):
            name = max((n for n in names if n.lower() == name.lower()), key=examples.count)
            name = RENAMED.get(name, name)
            # Names that differ only in case or punctuation are one bot's.
            key = re.sub(r"[\W_]", "", name.lower())
            yield *known.setdefault(key, (name, overrides.get(name, tagged))), text
    if gone := overrides.keys() - {name for name, _ in known.values()}:
        sys.exit(f"upstream no longer lists {sorted(gone)}: take them out of RECATEGORISED")


def families(bowser: Path, file: str, after: str | None = None) -> Iterator[Row]:
    source = (bowser / "src" / file).read_text()
    constants = (bowser / "src/constants.js").read_text()
    systems = dict(re.findall(r"(\w+): '(.+)'", constants.split("OS_MAP")[1].split("}")[0]))
    if after:
        source = source.split(after, 1)[1]
    for block in re.split(r"\n    (?=test[:(])", source)[1:]:
        test, describe = block.split("describe", 1)
        named = re.search(r"name: (?:OS_MAP\.(\w+)|.*'(.+)')", describe)
        if not named:
            continue
        name = named[2] or systems[named[1]]
        test = re.sub(r"!parser\.test\(.*|^\s*(//|/?\*).*", "", test, flags=re.MULTILINE)
        for regex, flags in CODED.get(name) or re.findall(r"/((?:\\.|[^/\n])+)/(i?)", test):
            for text in patterns(regex):
                yield RENAMED.get(name, name), text, flags


def write(file: str, rows: Iterable[Row]) -> None:
    lines = dict.fromkeys("\t".join(row).rstrip("\t") + "\n" for row in rows)
    (Path(__file__).parent / file).write_text("".join(lines))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    crawlers, bowser = map(Path, sys.argv[1:])
    write("bots.tsv", bots(crawlers))
    # Bowser lists a few bots first; Pingdom is the last of them.
    browsers = families(bowser, "parser-browsers.js", after="'PingdomBot'")
    write("browsers.tsv", [*FIRST_BROWSERS, *browsers, *MORE_BROWSERS])
    systems = families(bowser, "parser-os.js")
    write("systems.tsv", [*IOS_BROWSERS, HARMONY, *systems, *MORE_SYSTEMS])
