-- The mock agent: it reads each request whole, and answers every POST with the reply in reply.json.

---@type { content_type: string, frames: string[], gap: number }
local reply = require("cjson").decode(assert(io.open(ngx.config.prefix() .. "reply.json")):read("*a"))
local received, recording, exports = "null", true, 0
local agent = {}

function agent.answer()
    if ngx.req.get_method() ~= "POST" then
        return ngx.print("{}")
    end
    ngx.req.read_body()
    if recording then
        received = ngx.req.get_body_data()
    end
    ngx.header["Content-Type"] = reply.content_type
    if #reply.frames == 1 then
        ngx.header["Content-Length"] = #reply.frames[1]
        return ngx.print(reply.frames[1])
    end
    for _, frame in ipairs(reply.frames) do
        ngx.print(frame)
        ngx.flush(true)
        if reply.gap > 0 then
            ngx.sleep(reply.gap)
        end
    end
end

-- Shows the last request, and stops copying requests so that the load runs faster.
function agent.show_received()
    recording = false
    ngx.print(received)
end

-- Counts exports on POST, and tells the count on GET.
function agent.collect()
    if ngx.req.get_method() ~= "POST" then
        return ngx.print(exports)
    end
    ngx.req.read_body()
    exports = exports + 1
    ngx.header["Content-Type"] = "application/x-protobuf"
    ngx.header["Content-Length"] = 0
end

return agent
