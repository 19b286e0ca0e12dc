-- The sidecar's translation of POST /a2a/tasks, written by hand for one agent.

local cjson = require("cjson")

return function()
    ngx.req.read_body()
    local task = cjson.decode(ngx.req.get_body_data())
    local question = { max_words = 100 }
    for _, part in ipairs(task.input.message.parts) do
        if part.type == "text" then
            question.document = question.document and question.document .. "\n" .. part.text or part.text
        elseif part.type == "data" then
            question.record = part.data
        else
            question.file = part.file.bytes
        end
    end

    local response = ngx.location.capture("/v1/summarize", { method = ngx.HTTP_POST, body = cjson.encode(question) })
    if response.status ~= 200 or response.truncated then
        return ngx.exit(502)
    end
    local answer = cjson.decode(response.body)

    -- Encoded once for both of its keys.
    local result = cjson.encode({ message = answer.summary, data = answer.record })
    local body = {
        '{"task_id":', cjson.encode(task.task_id),
        ',"status":"completed","result":', result,
        ',"output":', result,
        ',"execution_time_ms":', tostring(math.floor((ngx.now() - ngx.req.start_time()) * 1000)), "}",
    }
    local length = 0
    for _, piece in ipairs(body) do
        length = length + #piece
    end
    ngx.header["Content-Length"] = length
    ngx.print(body)
end
