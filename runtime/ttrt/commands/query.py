"""`ttrt query`: describe a system, for a compiler that has no card to ask."""

import os
from pathlib import Path

from ttrt.card.system import COMPILER_HASHES, descriptor_of, parse_descriptor, resolve_system
from ttrt.commands.console import Console
from ttrt.commands.options import QueryOptions
from ttrt.commands.session import CommandResult, Session
from ttrt.formats.binaries.json_form import to_json
from ttrt.formats.ttnn.schemas import SCHEMA_HASH


def descriptor_for(system: str | None, schema_hash: str | None) -> bytes:
    wanted = schema_hash or SCHEMA_HASH
    system = system or os.environ.get("TTRT_SYSTEM") or "n150"
    return descriptor_of(
        resolve_system(system), Path(system).stem, COMPILER_HASHES.get(wanted, wanted)
    )


def query(options: QueryOptions, console: Console) -> CommandResult:
    session = Session("query", options, console)
    session.files()
    with session.attempt(None):
        data = descriptor_for(options.system, options.schema_hash)
        if not options.quiet:
            for line in to_json(parse_descriptor(data)).splitlines():
                console.say(line)
        if options.save_artifacts:
            console.warn(f"wrote {session.artifacts.write('system_desc.ttsys', data)}")
    return session.finish()
