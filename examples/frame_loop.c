// A C program with a loop of its own, in which a turn runs without ever blocking it.
// With the native module installed:
//   cc examples/frame_loop.c $(pkg-config --cflags --libs lua5.4) -o frame_loop && ./frame_loop "Say hello"

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAME_MS = 16 };

static const char START[] =
    "selkie = require('selkie')\n"
    "turn = selkie.spawn(function(text) selkie.session():ask(text, { on_text = io.write }) end, ...)\n"
    "function frame() selkie.poll() return turn:done() and (turn:await() or true) end\n"
    "return selkie.descriptor()\n";

// Calls the function below its arguments on the stack, and leaves one result there.
static void call(lua_State *lua, int arguments) {
    if (lua_pcall(lua, arguments, 1, 0) != LUA_OK) {
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
        lua_close(lua);
        exit(1);
    }
}

int main(int count, char **words) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    luaL_loadstring(lua, START);
    lua_pushstring(lua, count > 1 ? words[1] : "Say hello.");
    call(lua, 1);
    struct pollfd selkie = {.fd = (int)lua_tointeger(lua, -1), .events = POLLIN};

    long frames = 0;
    for (int is_done = 0; !is_done; frames++) {
        // A game would wait for its own input here too, and then draw.
        poll(&selkie, 1, FRAME_MS);
        lua_settop(lua, 0);
        lua_getglobal(lua, "frame");
        call(lua, 0);
        is_done = lua_toboolean(lua, -1);
    }
    printf("\n%ld frames\n", frames);
    lua_close(lua);
    return 0;
}
