-- The sidecar's translation of POST /a2a/tasks, written by hand for one agent.

local cjson = require("cjson")
local translate = {}

function translate.request()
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
    ngx.req.set_body_data(cjson.encode(question))
    ngx.ctx.task_id = task.task_id
end

-- Called for each piece of the agent's reply.
function translate.reply()
    local context = ngx.ctx
    context[#context + 1] = ngx.arg[1]
    if not ngx.arg[2] then
        ngx.arg[1] = nil
        return
    end
    local answer = cjson.decode(table.concat(context))
    -- Encoded once for both of its keys.
    local result = cjson.encode({ message = answer.summary, data = answer.record })
    ngx.arg[1] = {
        '{"task_id":', cjson.encode(context.task_id),
        ',"status":"completed","result":', result,
        ',"output":', result,
        ',"execution_time_ms":', tostring(math.floor((ngx.now() - ngx.req.start_time()) * 1000)), "}",
    }
end

return translate
