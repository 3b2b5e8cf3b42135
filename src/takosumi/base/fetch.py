"""Calling an HTTP address for a user, at the very IP address that the guard has checked.

A proxy is given the name: it may allow hosts by name, or be alone in resolving outside names.
"""

import asyncio
from dataclasses import dataclass
from urllib.request import getproxies, proxy_bypass

import httpx2

from takosumi.base.network import Guard


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx2.Headers
    body: bytes  # its start, if it is longer than the limit


def send(
    guard: Guard,
    method: str,
    url: str,
    *,
    limit: int,
    seconds: float,
    headers: dict[str, str] | None = None,
    content: bytes | None = None,
) -> Answer:
    """Follows no redirect. Raises OSError unless the whole answer comes within `seconds`."""
    target = httpx2.URL(url)
    host = target.raw_host.decode()  # `host` is Unicode, which the resolver may spell otherwise
    addresses = guard.resolve(host, target.port or (80 if target.scheme == "http" else 443))
    proxy = _proxy(target)
    if not (addresses or proxy):
        raise OSError(f"{host} has no address")
    ours = {"Host": target.netloc.decode(), "Accept-Encoding": "identity"}

    async def exchange() -> Answer:
        transport, body = httpx2.AsyncHTTPTransport(proxy=proxy), bytearray()
        async with (
            httpx2.AsyncClient(transport=transport, timeout=None) as http,
            http.stream(
                method,
                target if proxy else target.copy_with(host=addresses[0]),
                headers=(headers or {}) | ours,
                content=content,
                extensions={} if proxy else {"sni_hostname": host},
            ) as response,
        ):
            if limit:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) >= limit:
                        break
        return Answer(response.status_code, response.headers, bytes(body[:limit]))

    try:
        # The client's own timeouts count each read anew, so a peer that trickles never meets them.
        return asyncio.run(asyncio.wait_for(exchange(), seconds))
    except httpx2.LocalProtocolError:  # its text quotes the header
        raise OSError(f"{host}: a header holds a character that HTTP forbids") from None
    except TimeoutError:
        raise OSError(f"{host}: it timed out") from None
    except httpx2.HTTPError as error:
        raise OSError(f"{host}: {str(error) or 'the connection failed'}") from None


def _proxy(target: httpx2.URL) -> str | None:
    """Chosen here, because NO_PROXY lists names and the client may be given an IP address."""
    proxies = getproxies()
    proxy = proxies.get(target.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(target.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def fetch_text(guard: Guard, url: str, *, limit: int, seconds: float) -> tuple[int, str]:
    """The status and the start of the body."""
    answer = send(guard, "GET", url, limit=limit, seconds=seconds)
    return answer.status, answer.body.decode("utf-8-sig", "replace")
