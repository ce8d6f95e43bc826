from trimtab import Context, Object, Output


def reconcile(cx: Context, parent: Object) -> Output:
    """Returns all the objects that should exist for one parent."""
    greeting = f"Hello, {parent['spec']['who']}!"
    cx.set_status({"greeting": greeting})
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": parent["metadata"]["name"]},
            "data": {"greeting": greeting},
        }
    ]
