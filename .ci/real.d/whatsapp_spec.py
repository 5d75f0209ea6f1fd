"""Checks what the fake of WhatsApp sent and took against Meta's OpenAPI specification.

Usage: whatsapp_spec.py SPEC.yaml WIRE_LOG
"""

import collections
import json
import sys

import jsonschema
import yaml


def repoint(schema, names):
    """Makes the references under schema that are keys of names lead to their values."""
    if isinstance(schema, list):
        for item in schema:
            repoint(item, names)
    elif isinstance(schema, dict):
        folder, _, name = str(schema.get("$ref", "")).rpartition("/")
        if name in names:
            schema["$ref"] = f"{folder}/{names[name]}"
        repoint(list(schema.values()), names)


def correct(schemas):
    """Repairs the three places where the specification is wrong or out of date."""
    # Its incoming messages refer to the outgoing types of the same name. The right ones have a suffix.
    incoming = {"TextMessage": "TextMessage_2", "BaseMessageProperties": "BaseMessageProperties_1"}
    for kind in "Reaction Audio Document Image Sticker Video Location".split():
        incoming[f"{kind}Message"] = f"{kind}Message_1"
    incoming.update(ContactObject="ContactObject_1", ErrorObject="ErrorObject_2")
    names = list(schemas)
    repoint([schemas[name] for name in names[names.index("WebhookPayload") :]], incoming)
    # Each outgoing type forbids the fields that it inherits, so that no message at all would be valid.
    for schema in schemas.values():
        for part in schema.get("allOf", []):
            part.pop("additionalProperties", None)
    # It predates users who have no phone number, for whom `recipient` stands in place of `to`.
    outgoing = schemas["BaseMessageProperties"]
    outgoing["required"].remove("to")
    outgoing["oneOf"] = [{"required": ["to"]}, {"required": ["recipient"]}]


def main(spec_path, log_path):
    with open(spec_path, encoding="utf-8") as file:
        # The round trip through JSON unshares what YAML aliases share, so that each part can be corrected alone.
        components = json.loads(json.dumps(yaml.safe_load(file)["components"], default=str))
    correct(components["schemas"])
    checked, faults = collections.Counter(), 0
    with open(log_path, encoding="utf-8") as log:
        for entry in map(json.loads, log):
            schema = {"$ref": f"#/components/schemas/{entry['type']}", "components": components}
            errors = jsonschema.Draft202012Validator(schema).iter_errors(entry["value"])
            checked[entry["type"]] += 1
            if fault := jsonschema.exceptions.best_match(errors):
                faults += 1
                print(f"{entry['type']} at {fault.json_path}: {fault.message[:200]}\n  {json.dumps(entry['value'])[:600]}")
    print(f"checked {dict(checked)}: {faults} faults")
    return 1 if faults or not checked else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
