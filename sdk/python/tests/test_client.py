"""The Go suite runs these against a real server.

RECAPITO_FLAKY_URL loses the first answer to each call, and RECAPITO_SILENT_URL never answers.
"""

import os
import socket
import threading
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

from recapito import Recapito, RecapitoError, types, verify


def connect(variable: str = "RECAPITO_URL", tenant: str = "", timeout: float = 30, attempts: int = 6) -> Recapito:
    url, key = os.environ[variable] + "/", os.environ["RECAPITO_KEY"] + "\n"
    return Recapito(url, key, tenant=tenant or f"è-{uuid.uuid4()}", timeout=timeout, attempts=attempts)


class ClientTest(unittest.TestCase):
    def test_a_published_event_is_polled_verified_and_acknowledged_in_each_profile(self) -> None:
        endpoints: list[types.NewPollEndpoint] = [
            {"kind": "poll", "profile": "mailingcore", "id": "a|b"},
            {"kind": "poll", "profile": "fire"},
            {"kind": "poll", "profile": "standard"},
            {"kind": "poll", "profile": "svix", "signing": "ed25519"},
        ]
        for settings in endpoints:
            recapito = connect()
            endpoint = recapito.create_endpoint(settings)
            recapito.publish_event({"type": "order.paid", "data": {"text": "è 😀"}, "idempotencyKey": "own"})
            [polled] = recapito.poll_deliveries(endpoint["id"], {"waitMs": 20_000})["data"]
            webhook = verify(polled["body"], polled["headers"], endpoint["publicKey"] or endpoint["secret"])
            self.assertEqual(webhook.profile, settings["profile"])
            self.assertIn("è 😀", str(webhook.payload))
            recapito.ack_deliveries(endpoint["id"], {"deliveryIds": [polled["deliveryId"]]})
            self.assertEqual(recapito.get_delivery(polled["deliveryId"])["status"], "succeeded")
            self.assertEqual(list(recapito.list_deliveries(unresolved=True)), [])
            recapito.delete_endpoint(endpoint["id"])

    def test_a_lost_answer_doubles_nothing(self) -> None:
        tenant = str(uuid.uuid4())
        flaky, direct = connect("RECAPITO_FLAKY_URL", tenant), connect("RECAPITO_URL", tenant)
        endpoint = flaky.create_endpoint({"kind": "poll"})
        flaky.publish_event({"type": "a", "data": 1})
        flaky.publish_batch({"events": [{"type": "a", "data": 2, "tenantId": tenant}]}, tenant="*")
        self.assertEqual(len(list(flaky.list_events())), 2)
        self.assertEqual(len(list(direct.list_endpoints())), 1)
        self.assertRaisesRegex(RecapitoError, "502", flaky.toggle_endpoint, endpoint["id"])
        self.assertFalse(direct.get_endpoint(endpoint["id"])["isActive"])

    def test_a_list_goes_through_every_page(self) -> None:
        recapito = connect()
        recapito.publish_batch({"events": [{"type": "a", "data": n, "labels": {"half": str(n % 2), "all": "a&b"}} for n in range(450)]})
        self.assertEqual([event["data"] for event in recapito.list_events(label=["half:0", "all:a&b"])], list(range(448, -1, -2)))
        first = recapito.list_events(limit=2).page()
        self.assertEqual(recapito.list_events(cursor=first["nextCursor"]).page()["data"][0]["data"], 447)

    def test_threads_share_a_client(self) -> None:
        recapito, ids = connect(), [f"e{n}" for n in range(100)]
        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(lambda own: recapito.publish_event({"id": own, "type": "a", "data": 1})["id"], ids)), ids)

    def test_a_refusal_says_why(self) -> None:
        with self.assertRaisesRegex(RecapitoError, "^type: ") as caught:
            connect().publish_event({"type": "*", "data": 1})
        self.assertEqual((caught.exception.status, caught.exception.code), (400, "INVALID"))
        self.assertRaisesRegex(ValueError, "not an id", connect().erase_event, "")
        self.assertRaisesRegex(ValueError, "url must be", Recapito, "localhost:8080", "key")
        with self.assertRaisesRegex(TypeError, "endpointId"):
            connect().list_deliveries(endpointId="a").page()  # type: ignore[call-arg]
        self.assertIn("recapito_backlog", connect().get_metrics())

    def test_a_refusal_that_comes_early_is_read(self) -> None:
        self.assertRaisesRegex(RecapitoError, "16 MiB", connect(attempts=1).publish_event, {"type": "a", "data": "x" * 18_000_000})

    def test_a_connection_that_the_server_has_closed_is_not_used(self) -> None:
        closed = threading.Semaphore(0)

        class HangsUp(BaseHTTPRequestHandler):
            def do_DELETE(self) -> None:
                self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")
                self.connection.shutdown(socket.SHUT_RDWR)
                closed.release()

        with HTTPServer(("127.0.0.1", 0), HangsUp) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            recapito = Recapito(f"http://127.0.0.1:{server.server_port}", "key")
            for _ in range(2):
                recapito.delete_endpoint("a")
                self.assertTrue(closed.acquire(timeout=60))
            server.shutdown()

    def test_a_silent_server_is_given_up(self) -> None:
        self.assertRaisesRegex(RecapitoError, "timed out", connect("RECAPITO_SILENT_URL", timeout=0.05, attempts=2).get_health)
