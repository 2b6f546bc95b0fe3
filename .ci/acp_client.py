"""acp_client.py SELKIE: drives `selkie acp` with the protocol's official SDK, for tests/e2e/acp.rs."""

import asyncio
import os
import sys
from typing import Any, cast

import acp
from acp import schema


class Editor:
    """It has only the methods that Selkie may call."""

    def __init__(self) -> None:
        self.updates: list[Any] = []
        self.questions: list[schema.ToolCallUpdate] = []

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        self.updates.append(update)

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, **_: object
    ) -> schema.RequestPermissionResponse:
        self.questions.append(tool_call)
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id="once")
        )

    async def sees(self, kind: str, part: str) -> None:
        """Waits for an update of that kind whose JSON has `part`."""
        async with asyncio.timeout(30):
            while not any(u.session_update == kind and part in u.model_dump_json() for u in self.updates):
                await asyncio.sleep(0.01)


async def main() -> None:
    editor, folder = Editor(), os.getcwd()
    started = acp.spawn_agent_process(cast(acp.Client, editor), sys.argv[1], "acp", env=os.environ)
    async with started as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        opened = await agent.new_session(cwd=folder, mcp_servers=[])
        session = opened.session_id
        assert opened.modes and [mode.id for mode in opened.modes.available_modes] == ["auto", "ask", "plan"]
        await editor.sees("available_commands_update", '"make"')
        await editor.sees("config_option_update", "mock/other")

        await agent.set_config_option(session_id=session, config_id="model", value="mock/other")
        await agent.set_session_mode(session_id=session, mode_id="ask")
        answer = await agent.prompt(
            session_id=session, prompt=[schema.TextContentBlock(type="text", text="/make a file")]
        )
        assert answer.stop_reason == "end_turn" and len(editor.questions) == 1
        await editor.sees("tool_call", '"kind":"edit"')
        await editor.sees("tool_call_update", '"type":"diff"')
        await editor.sees("agent_message_chunk", "Written.")

        await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(type="text", text="/undo")])
        assert not os.path.exists("new.txt")
        assert [found.session_id for found in (await agent.list_sessions(cwd=folder)).sessions] == [session]
        await agent.close_session(session_id=session)
        await agent.load_session(cwd=folder, session_id=session, mcp_servers=[])
        await editor.sees("user_message_chunk", "/make a file")
    print("all is well")


asyncio.run(main())
