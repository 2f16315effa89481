openapi: 3.1.0
info:
  title: lastword
  version: "1"
  description: Deliver an agent's answer into a chat, ask a chat's agent, and follow either.
security:
  - token: []
paths:
  /v1/chats/{chat}/turns:
    post:
      operationId: deliver
      summary: Deliver the body as it arrives
      description: Answers once the turn's final is stored, or as soon as the user stops the turn.
      parameters:
        - $ref: "#/components/parameters/Chat"
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/At"
        - name: resume
          in: query
          description: A turn that breaks off waits for the same key to write it again.
          schema: {type: boolean, default: false}
        - name: remember
          in: query
          description: Whether the chat's agent is shown this turn with the next question.
          schema: {type: boolean, default: true}
      requestBody:
        required: true
        content:
          text/plain:
            schema: {type: string, description: Markdown}
          application/x-ndjson:
            schema: {$ref: "#/components/schemas/Event"}
      responses:
        "200":
          description: The turn is stored, now or by an earlier request with this key.
          content:
            application/json:
              schema:
                type: object
                required: [turn, repeated]
                properties:
                  turn: {type: string}
                  repeated: {type: boolean}
                  status: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Error"}
  /v1/chats/{chat}/messages:
    post:
      operationId: ask
      summary: Put a question to the chat's agent
      parameters:
        - $ref: "#/components/parameters/Chat"
        - $ref: "#/components/parameters/Key"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              properties:
                text: {type: string, minLength: 1}
                at: {type: string, format: date-time, description: When to ask. It needs a zone.}
      responses:
        "200":
          description: The question is stored, and this turn will answer it.
          content:
            application/json:
              schema:
                type: object
                required: [turn]
                properties:
                  turn: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/chats/{chat}/turn:
    get:
      operationId: findTurn
      summary: Find the answer that a key names
      description: If there is none, the 404 has the id that it would get, as `turn`.
      parameters:
        - $ref: "#/components/parameters/Chat"
        - name: Idempotency-Key
          in: header
          required: true
          schema: {type: string, minLength: 1, maxLength: 256}
        - name: check
          in: query
          description: If there is none, answer with the refusal that a new turn would get, if any.
          schema: {type: boolean, default: false}
        - $ref: "#/components/parameters/At"
      responses:
        "200":
          description: The turn. Its state is `delivered` once it is acked.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/scheduled:
    get:
      operationId: listScheduled
      summary: List the turns that wait for their time, soonest first
      parameters:
        - {name: chat, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: "`total` also counts those past the limit."
          content:
            application/json:
              schema:
                type: object
                required: [scheduled, total]
                properties:
                  total: {type: integer}
                  scheduled:
                    type: array
                    items:
                      type: object
                      required: [turn, chat, at, kind, preview]
                      properties:
                        turn: {type: string}
                        chat: {type: string}
                        at: {type: string, format: date-time}
                        kind: {enum: [message, question]}
                        preview: {type: string, description: The first 100 characters.}
        default: {$ref: "#/components/responses/Error"}
  /v1/scheduled/{id}:
    delete:
      operationId: cancelScheduled
      summary: Cancel a scheduled turn, which erases it and frees its key
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: "`cancelled` is false if no such turn waits for its time."
          content:
            application/json:
              schema:
                type: object
                required: [turn, cancelled]
                properties:
                  turn: {type: string}
                  cancelled: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/chats/{chat}/events:
    get:
      operationId: follow
      summary: Follow a chat
      description: Begins with the chat's latest turn, or with an earlier one that is unfinished.
      parameters:
        - $ref: "#/components/parameters/Chat"
        - name: Last-Event-ID
          in: header
          description: Resume after this event. 0 gives all the events that are kept.
          schema: {type: string, pattern: "^[0-9]{1,18}(-[0-9]{1,18})?$"}
      responses:
        "200":
          description: Server-sent events. The data of each is one Event.
          content:
            text/event-stream:
              schema: {$ref: "#/components/schemas/Event"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}:
    get:
      operationId: getTurn
      summary: See how far a turn is
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: The turn. Its state is `delivered` once it is acked.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/stop:
    post:
      operationId: stopTurn
      summary: Stop a turn
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: "`stopped` is false if the turn already had its final."
          content:
            application/json:
              schema:
                type: object
                required: [turn, stopped]
                properties:
                  turn: {type: string}
                  stopped: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/retry:
    post:
      operationId: retryTurn
      summary: Ask the question of a failed turn again, with its files
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: "`turn` is the new turn. `repeated` is true if an earlier request made it."
          content:
            application/json:
              schema:
                type: object
                required: [turn, repeated]
                properties:
                  turn: {type: string}
                  repeated: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/chats/{chat}/prompts:
    post:
      operationId: offer
      summary: Ask a chat to choose
      parameters:
        - $ref: "#/components/parameters/Chat"
        - $ref: "#/components/parameters/Key"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              additionalProperties: false
              properties:
                text: {type: string, description: Markdown}
                choices:
                  type: array
                  maxItems: 10
                  items:
                    oneOf:
                      - {type: string, description: A label that is its own id.}
                      - $ref: "#/components/schemas/Choice"
                detail: {type: string, description: Shown under the text exactly as it is.}
                takes_text: {type: boolean, description: Whether any typed words are an answer.}
                approvers: {type: array, maxItems: 100, items: {type: string}}
                expires_in: {type: number, exclusiveMinimum: 0, maximum: 2592000, default: 86400}
      responses:
        "200":
          description: The prompt, made now or by an earlier request with this key.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Prompt"}
        default: {$ref: "#/components/responses/Error"}
  /v1/prompts:
    get:
      operationId: listPrompts
      summary: List the prompts that wait
      parameters:
        - {name: chat, in: query, schema: {type: string}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, maximum: 10000}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: Those of one chat oldest first, or those of all chats soonest to expire first.
          content:
            application/json:
              schema:
                type: object
                required: [prompts]
                properties:
                  prompts: {type: array, items: {$ref: "#/components/schemas/Prompt"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/prompts/{id}:
    get:
      operationId: getPrompt
      summary: Read a prompt, or wait for its decision
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - name: wait
          in: query
          description: The seconds for which to hold the answer while there is no decision.
          schema: {type: number, minimum: 0, maximum: 50}
      responses:
        "200":
          description: The prompt.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Prompt"}
        default: {$ref: "#/components/responses/Error"}
  /v1/prompts/{id}/decision:
    post:
      operationId: decide
      summary: Decide a prompt, whoever its approvers are
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/Key"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: Give one of choice, text and cancel.
              additionalProperties: false
              properties:
                choice: {type: string, description: The id of a choice.}
                text: {type: string}
                cancel: {type: boolean}
                by: {type: string, maxLength: 128, description: The name to show as who decided.}
      responses:
        "200":
          description: The prompt. `counted` is false if another decision came first.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Prompt"
                  - {type: object, required: [counted], properties: {counted: {type: boolean}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The value of LASTWORD_HTTP__API_TOKEN.}
  parameters:
    Chat:
      name: chat
      in: path
      required: true
      description: account:chat or account:chat:thread
      schema: {type: string, examples: ["telegram:1001"]}
    Turn:
      name: id
      in: path
      required: true
      schema: {type: string}
    At:
      name: at
      in: query
      description: When to deliver. It needs a zone. The turn is stored whole or not at all.
      schema: {type: string, format: date-time}
    Key:
      name: Idempotency-Key
      in: header
      description: The same key again, on this route and chat, adds nothing and names the same turn.
      schema: {type: string, minLength: 1, maxLength: 256}
  responses:
    Error:
      description: 400, 401, 403, 404, 405, 408, 409, 413, 415, 429, 500 or 503.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message]
                properties:
                  code: {type: string}
                  message: {type: string}
              turn: {type: string, description: "The turn that holds the text so far, if any."}
  schemas:
    Status: {enum: [done, stopped, truncated, failed]}
    Turn:
      type: object
      required: [turn, chat, state, status, text, reason]
      properties:
        turn: {type: string}
        chat: {type: string}
        state: {enum: [scheduled, queued, running, finished, delivered, dead]}
        status:
          oneOf: [{$ref: "#/components/schemas/Status"}, {type: "null"}]
        text: {type: [string, "null"], description: Null until the final.}
        reason: {type: [string, "null"], description: Why it is a dead letter.}
        prompts: {type: array, items: {type: string}, description: The ids of its prompts.}
        resumed_as: {type: [string, "null"], description: The turn that went on after them.}
        answered_in:
          type: [string, "null"]
          description: If its message steered an answer, the turn that has that answer.
    ToolState: {enum: [running, done, failed]}
    Choice:
      type: object
      required: [id, label]
      properties:
        id: {type: string, maxLength: 256}
        label: {type: string, maxLength: 64}
    Decision:
      type: object
      required: [outcome, means, at]
      properties:
        outcome: {enum: [answered, expired, cancelled]}
        means: {enum: [press, reply, api, command, terminal, expiry, question, stop, rule]}
        choice: {type: string}
        text: {type: string}
        by: {type: object, properties: {id: {type: string}, name: {type: string}}}
        at: {type: number, description: Unix seconds.}
    Prompt:
      type: object
      description: Inside a final it has no chat, turn, asked_at or resumed_as.
      required: [id, text, choices, approvers, expires_at, decision]
      properties:
        id: {type: string}
        chat: {type: string}
        turn: {type: string}
        text: {type: string}
        detail: {type: string}
        choices: {type: array, items: {$ref: "#/components/schemas/Choice"}}
        takes_text: {type: boolean}
        approvers: {type: array, items: {type: string}}
        ask_in: {type: string, description: "The chat in which it is asked, if that is another."}
        copy_of: {type: string, description: "In that chat, the id of the original."}
        tools: {type: array, items: {type: string}, description: The names of the tool that an approval would run.}
        excluded: {type: string, description: The id of an asker who may not decide.}
        replaces: {type: string, description: The prompt in whose place this one is asked under a changed rule.}
        asked_at: {type: number, description: Unix seconds.}
        expires_at: {type: number, description: Unix seconds.}
        decision:
          oneOf: [{$ref: "#/components/schemas/Decision"}, {type: "null"}]
        resumed_as: {type: string, description: The turn that went on after the decision.}
    Event:
      type: object
      required: [type]
      properties:
        type: {type: string, description: "start, delta, reasoning, tool, segment, media, reset, waiting, final or decision"}
        v: {type: integer}
        turn: {type: string, readOnly: true}
        attempt: {type: integer, readOnly: true}
        seq: {type: integer, readOnly: true}
        first: {type: boolean, readOnly: true, description: On the event with the turn's first text.}
        text: {type: string, description: "Of a delta, reasoning or waiting."}
        raw: {type: boolean, writeOnly: true, description: Marks such as <think> in this delta are obeyed.}
        keep: {type: integer, readOnly: true, description: How many closed segments a reset leaves.}
        call: {type: string, description: Of a tool.}
        state: {$ref: "#/components/schemas/ToolState"}
        progress: {type: string, description: What a running tool says of its work.}
        name: {type: string, description: Of a tool or a file.}
        mime: {type: string}
        ref: {type: string, readOnly: true}
        data: {type: string, contentEncoding: base64, writeOnly: true}
        final: {$ref: "#/components/schemas/Final"}
        prompt: {type: string, readOnly: true, description: "Of a decision, the prompt's id."}
        decision: {$ref: "#/components/schemas/Decision", readOnly: true}
    Final:
      type: object
      properties:
        status: {$ref: "#/components/schemas/Status"}
        notice: {type: string}
        prompts: {type: array, readOnly: true, items: {$ref: "#/components/schemas/Prompt"}}
        segments:
          type: array
          items:
            type: object
            properties:
              text: {type: string}
              reasoning: {type: string}
              tools:
                type: array
                items:
                  type: object
                  required: [call, name]
                  properties:
                    call: {type: string}
                    name: {type: string}
                    state: {$ref: "#/components/schemas/ToolState"}
        media:
          type: array
          readOnly: true
          items:
            type: object
            properties:
              ref: {type: string}
              name: {type: string}
              mime: {type: string}
