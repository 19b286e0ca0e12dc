-- wrk's script. It sends the requests in a file in turn, each with a new id, and checks every answer.
-- At the time or count limit it waits for the answers still due, so that all CPU spent belongs to a counted task.

local ffi = require("ffi")
ffi.cdef([[
    typedef struct { long seconds, nanoseconds; } timespec;
    int clock_gettime(int clock, timespec *time);
    int getpid(void);
    int kill(int pid, int signal);
]])
local CLOCK_MONOTONIC, SIGINT, NEVER = 1, 2, 1e9

local time = ffi.new("timespec")
---@return number seconds
local function now()
    ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
    return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

---@type { requests: string[][], id_prefix: string, marker: string, min_bytes: integer, seconds: number, limit: integer, rate: number }
local plan
local started, admitted, built = nil, 0, 0
-- Global, because that is how done() can read them.
answered, wrong, first_wrong, elapsed = 0, 0, "", 0

---@param arguments string[]
function init(arguments)
    plan = require("cjson").decode(assert(io.open(arguments[1])):read("*a"))
end

-- wrk calls this once before each request.
---@return number milliseconds
function delay()
    local moment = now()
    started = started or moment
    if admitted >= plan.limit or moment >= started + plan.seconds then
        if answered == admitted then
            elapsed = moment - started
            ffi.C.kill(ffi.C.getpid(), SIGINT)
            wrk.thread:stop()
        end
        return NEVER
    end
    admitted = admitted + 1
    return plan.rate > 0 and math.max(0, (started + admitted / plan.rate - moment) * 1000) or 0
end

---@return string
function request()
    built = built + 1
    return table.concat(plan.requests[built % #plan.requests + 1], string.format("%s%010d", plan.id_prefix, built))
end

---@param status integer
---@param body string
function response(status, _, body)
    answered = answered + 1
    if status ~= 200 or #body < plan.min_bytes or not body:find(plan.marker, 1, true) then
        wrong = wrong + 1
        if wrong == 1 then
            first_wrong = status .. " " .. body:sub(-400)
        end
    end
end

local worker
function setup(thread)
    worker = thread
end

function done(summary, latency)
    local errors = summary.errors
    print(require("cjson").encode({
        answered = worker:get("answered"),
        wrong = worker:get("wrong"),
        first_wrong = worker:get("first_wrong"),
        seconds = worker:get("elapsed"),
        broken = errors.connect + errors.read + errors.write + errors.timeout,
        p99_us = latency:percentile(99),
    }))
end
