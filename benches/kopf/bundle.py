"""The Bundle operator in Kopf."""

import asyncio
import copy
import os
import ssl
from typing import Any

import aiohttp
import kopf
import yaml

BUNDLES = ("examples.trimtab.dev", "v1", "bundles")
OURS = {"app.kubernetes.io/managed-by": "bench"}
PATHS = {"Deployment": "/apis/apps/v1/namespaces/{}/deployments/{}", "ConfigMap": "/api/v1/namespaces/{}/configmaps/{}"}


@kopf.on.startup()
async def connect(settings: Any, memo: Any, **_: Any) -> None:
    settings.posting.enabled = False
    with open(os.environ["KUBECONFIG"]) as file:
        config = yaml.safe_load(file)
    cluster = config["clusters"][0]["cluster"]
    token = config["users"][0]["user"]["token"]
    memo.turns = asyncio.Semaphore(16)
    memo.session = aiohttp.ClientSession(
        cluster["server"],
        headers={"Authorization": f"Bearer {token}", "Content-Type": "application/apply-patch+yaml"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=cluster["certificate-authority"])),
        raise_for_status=True,
    )


async def apply(memo: Any, bundle: Any) -> None:
    async with memo.turns:
        for dependent in copy.deepcopy(bundle["spec"]["objects"]):
            kopf.label(dependent, OURS)
            kopf.append_owner_reference(dependent, owner=bundle)
            path = PATHS[dependent["kind"]].format(bundle["metadata"]["namespace"], dependent["metadata"]["name"])
            async with memo.session.patch(f"{path}?fieldManager=bench&force=true", json=dependent) as response:
                await response.read()


@kopf.on.create(*BUNDLES)
@kopf.on.update(*BUNDLES)
@kopf.on.resume(*BUNDLES)
async def reconcile(body: Any, patch: Any, memo: Any, **_: Any) -> None:
    await apply(memo, body)
    if body.status.get("objects") != len(body.spec["objects"]):
        patch.status["objects"] = len(body.spec["objects"])


@kopf.index(*BUNDLES)
async def bundles(uid: str, body: Any, **_: Any) -> dict[str, Any]:
    return {uid: body}


@kopf.on.event("apps", "v1", "deployments", labels=OURS)
@kopf.on.event("", "v1", "configmaps", labels=OURS)
async def repair(type: str | None, meta: Any, bundles: Any, memo: Any, **_: Any) -> None:
    if type in ("MODIFIED", "DELETED"):
        for bundle in bundles.get(meta["ownerReferences"][0]["uid"], []):
            await apply(memo, bundle)
