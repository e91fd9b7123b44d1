import json
import os
import unittest
from pathlib import Path

from recapito import VerificationError, verify


class VerifyTest(unittest.TestCase):
    def test_the_shared_vectors(self) -> None:
        file = json.loads(Path(os.environ["VECTORS"]).read_bytes())
        self.assertTrue(file["vectors"])
        for vector in file["vectors"]:
            with self.subTest(vector["name"]):
                try:
                    got = verify(vector["body"].encode(), vector["headers"], vector["secrets"], now=file["now"])
                except VerificationError as error:
                    self.assertEqual(error.reason, vector.get("error"))
                else:
                    identity = {"profile": got.profile, "id": got.id, "tenantId": got.tenant_id, "type": got.type}
                    self.assertEqual(identity, vector.get("webhook"))

    def test_a_parsed_body_or_an_unset_secret_is_named_as_the_cause(self) -> None:
        self.assertRaisesRegex(TypeError, "bytes", verify, {}, {}, "secret")
        self.assertRaisesRegex(TypeError, "secrets", verify, b"{}", {}, None)
