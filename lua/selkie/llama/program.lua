-- Finds a llama-server that is fast on this machine, or installs one.
--
-- Some package managers build llama.cpp for the oldest CPUs, which makes it ten times slower. The project's own
-- releases choose their vector instructions when they start, and Homebrew's build uses Metal.

local selkie = require("selkie")
local strings = require("selkie.strings")

local SOURCE = "https://github.com/ggml-org/llama.cpp"
local PROBE_TIMEOUT = 30

local folder = selkie.folders.data .. "/llama.cpp"
local own_program = folder .. "/release/llama-server"

local M = {}

---@param question string
---@return boolean
local function agreed(question)
  return selkie.prompt(question, { "yes", "no" }) == "yes"
end

---@param argv (string|number)[]
---@return string output
---@return boolean success
local function run(argv)
  local ended = selkie.process.run(argv, { merge = true, timeout = PROBE_TIMEOUT })
  return ended.stdout, ended.success
end

---@return boolean
local function cpu_has_avx2()
  local cpus <close> = io.open("/proc/cpuinfo")
  return cpus ~= nil and cpus:read("a"):find(" avx2 ", 1, true) ~= nil
end

---Whether it uses neither a GPU nor the vector instructions that this CPU has. On Arm every build uses them.
---@param program string
---@return boolean
local function is_slow(program)
  if not cpu_has_avx2() then
    return false
  end
  -- It lists its instructions only when it starts to serve, and then ends for lack of a model.
  local free = selkie.http.serve(0)
  local log = run({ program, "--verbose", "--host", "127.0.0.1", "--port", free.port, "-m", "/dev/null" })
  local instructions = log:match("system_info:[^\n]*")
  if not instructions or instructions:find("AVX2 = 1", 1, true) then
    return false
  end
  -- A GPU's name ends in its number, as in `CUDA0` and `Vulkan0`.
  return not run({ program, "--list-devices" }):find("\n%s+%a+%d+: ")
end

---The ends of the names of the release archives that suit this machine, the best first.
---@return string[]
local function archive_endings()
  local cpu = run({ "uname", "-m" }):match("%S*")
  local kind = ({ x86_64 = "x64", aarch64 = "arm64" })[cpu] or cpu
  if selkie.platform == "macos" then
    return { ("-bin-macos-%s.tar.gz"):format(kind) }
  end
  local plain = ("-bin-ubuntu-%s.tar.gz"):format(kind)
  -- This build has the CPU's code too, which it uses where Vulkan finds no device.
  return selkie.fs.stat("/dev/dri") and { ("-bin-ubuntu-vulkan-%s.tar.gz"):format(kind), plain } or { plain }
end

---The newest archive for this machine. The latest release may lack it while its builds are still running.
---@return { name: string, browser_download_url: string, digest: string? }
local function newest_archive()
  local api = os.getenv("GITHUB_API_URL") or "https://api.github.com"
  local response = selkie.http.request(api .. "/repos/ggml-org/llama.cpp/releases", { query = { per_page = 10 } })
  if not response.success then
    error(("its releases cannot be listed (HTTP %d)"):format(response.status), 0)
  end
  local releases = selkie.json.decode(response.body)
  for _, ending in ipairs(archive_endings()) do
    for _, release in ipairs(releases) do
      for _, asset in ipairs(release.assets) do
        if asset.name:find("^llama%-") and asset.name:sub(-#ending) == ending then
          return asset
        end
      end
    end
  end
  error("it has no release for this machine", 0)
end

---The release appears under its final name only once it has run here.
local function install_release()
  local _ <close> = selkie.fs.lock(folder .. "/install.lock")
  local asset, archive, unpacked = newest_archive(), folder .. "/release.tar.gz", folder .. "/unpacked"
  local response = selkie.http.request(asset.browser_download_url, { to = archive })
  if not response.success then
    error(("the download failed (HTTP %d)"):format(response.status), 0)
  end
  local expected = type(asset.digest) == "string" and asset.digest:match("^sha256:(%x+)")
  -- A digest is the first half of the SHA-256.
  if not expected or expected:sub(1, 32) ~= selkie.text.digest(selkie.fs.read(archive)) then
    selkie.fs.remove(archive)
    error("the download does not match its published checksum", 0)
  end
  for _, step in ipairs({
    { "rm", "-rf", unpacked },
    { "mkdir", unpacked },
    { "tar", "-xzf", archive, "-C", unpacked, "--strip-components", "1", "--no-same-owner" },
    { unpacked .. "/llama-server", "--version" },
    { "rm", "-rf", archive, folder .. "/release" },
    { "mv", unpacked, folder .. "/release" },
  }) do
    local output, success = run(step)
    if not success then
      error(("its release does not work here: %s"):format(strings.trim(selkie.text.clip(output, 600))), 0)
    end
  end
end

---@param why string
---@return string? program Nil if the user declines.
local function install(why)
  if selkie.platform == "macos" and selkie.process.which("brew") then
    if not agreed(why .. " Run `brew install llama.cpp`?") then
      return nil
    end
    -- It may need the terminal.
    os.execute("brew install llama.cpp >&2")
    return selkie.process.which("llama-server") or error("Homebrew did not install llama.cpp; see " .. SOURCE, 0)
  elseif not agreed(("%s Download its latest release from %s?"):format(why, SOURCE)) then
    return nil
  end
  local has_installed, reason = pcall(install_release)
  if not has_installed then
    reason = strings.without_position(reason)
    error(
      ("cannot install llama.cpp: %s. Build it from %s, and put llama-server on the PATH"):format(reason, SOURCE),
      0
    )
  end
  return own_program
end

---@return string program
function M.find_or_install()
  -- The last is the program of a conda environment in Selkie's folder.
  local candidates = { selkie.process.which("llama-server") or "", own_program, folder .. "/bin/llama-server" }
  local slow
  for _, program in ipairs(candidates) do
    if program ~= "" and selkie.fs.stat(program) then
      if not is_slow(program) then
        return program
      end
      slow = slow or program
    end
  end
  if not slow then
    return install("llama.cpp is not installed.")
      or error(("llama-server is not installed: run this in a terminal and agree, or get it from %s"):format(SOURCE), 0)
  end
  local why = ("%s does not use this CPU's vector instructions, which makes it about ten times slower."):format(slow)
  local installed = install(why)
  if not installed then
    selkie.log.warn(("%s A faster one is at %s/releases."):format(why, SOURCE))
  end
  return installed or slow
end

return M
