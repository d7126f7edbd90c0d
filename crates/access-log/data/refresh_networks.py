"""Rewrites cloudflare.txt and fastly.txt from the lists that the two companies publish."""

import ipaddress
import json
from pathlib import Path
from urllib.request import Request, urlopen

CLOUDFLARE = ["https://www.cloudflare.com/ips-v4", "https://www.cloudflare.com/ips-v6"]
FASTLY = "https://api.fastly.com/public-ip-list"


def fetch(url: str) -> str:
    with urlopen(Request(url, headers={"User-Agent": "access-log"}), timeout=30) as response:
        return str(response.read(), "utf-8")


def write(name: str, source: str, networks: list[str]) -> None:
    if not networks:
        raise SystemExit(f"{source} lists no networks; the file is left as it was")
    lines = [f"# {name}: {source}", *(str(ipaddress.ip_network(net)) for net in networks)]
    Path(__file__).with_name(f"{name.lower()}.txt").write_text("\n".join(lines) + "\n")


def main() -> None:
    cloudflare = [network for url in CLOUDFLARE for network in fetch(url).split()]
    write("Cloudflare", " and ".join(CLOUDFLARE), cloudflare)
    fastly = json.loads(fetch(FASTLY))
    write("Fastly", FASTLY, fastly["addresses"] + fastly["ipv6_addresses"])


if __name__ == "__main__":
    main()
