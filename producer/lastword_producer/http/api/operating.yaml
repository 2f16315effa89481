# This is merged into openapi.yaml.
paths:
  /v1/status:
    get:
      operationId: getStatus
      summary: See the live workers, the backlog and what has waited longest
      responses:
        "200":
          description: What `lastword status --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FleetStatus"}
        default: {$ref: "#/components/responses/Error"}
  /v1/trend:
    get:
      operationId: getTrend
      summary: See the workers, backlog and latency of the last hour
      responses:
        "200":
          description: What `lastword trend --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Trend"}
        default: {$ref: "#/components/responses/Error"}
  /v1/chats:
    get:
      operationId: findChats
      summary: Find the chats of a person, or list the latest
      parameters:
        - $ref: "#/components/parameters/Sender"
        - $ref: "#/components/parameters/Rows"
      responses:
        "200":
          description: What `lastword chats --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FoundChats"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns:
    get:
      operationId: findTurns
      summary: List the latest turns of a chat, of a person, or of a person in a chat
      parameters:
        - $ref: "#/components/parameters/InChat"
        - $ref: "#/components/parameters/Sender"
        - $ref: "#/components/parameters/Rows"
      responses:
        "200":
          description: What `lastword turns --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FoundTurns"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/timeline:
    get:
      operationId: getTimeline
      summary: See where a turn is, why it waits, and its timeline
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: What `lastword turn --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TurnReport"}
        default: {$ref: "#/components/responses/Error"}
  /v1/failed:
    get:
      operationId: listFailed
      summary: List the failed turns that were not asked again
      parameters:
        - $ref: "#/components/parameters/Rows"
      responses:
        "200":
          description: What `lastword failed --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FailedTurns"}
        default: {$ref: "#/components/responses/Error"}
  /v1/dead:
    get:
      operationId: listDead
      summary: List the dead letters
      parameters:
        - $ref: "#/components/parameters/Rows"
      responses:
        "200":
          description: What `lastword dead list --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DeadLetters"}
        default: {$ref: "#/components/responses/Error"}
  /v1/dead/{id}/retry:
    post:
      operationId: retryDead
      summary: Deliver a dead letter again, as a new turn
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: What `lastword dead retry --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DeadLetterChange"}
        default: {$ref: "#/components/responses/Error"}
  /v1/dead/{id}:
    delete:
      operationId: dropDead
      summary: Take a turn off the dead letters
      parameters:
        - $ref: "#/components/parameters/Turn"
      responses:
        "200":
          description: What `lastword dead drop --json` prints.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DeadLetterChange"}
        default: {$ref: "#/components/responses/Error"}
components:
  parameters:
    Sender:
      name: sender
      in: query
      description: A person's id, account:id, or words from their name.
      schema: {type: string, minLength: 1, maxLength: 200}
    InChat:
      name: chat
      in: query
      description: It is required unless `sender` is given.
      schema: {type: string, examples: ["telegram:1001"]}
    Rows:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 100, default: 20}
  schemas:
    Counts: {type: object, additionalProperties: {type: integer}}
    WaitingTurn:
      type: object
      required: [id, chat, seconds, summary]
      properties:
        id: {type: string}
        chat: {type: string}
        seconds: {type: number}
        summary: {type: string}
    FleetStatus:
      type: object
      required: [workers, backlog, parked_accounts, oldest_unacked, providers_down, latest_failed]
      properties:
        workers: {type: object, additionalProperties: {type: array, items: {type: string}}}
        backlog: {$ref: "#/components/schemas/Counts"}
        parked_accounts: {type: object, additionalProperties: {type: number}}
        oldest_unacked_final:
          oneOf: [{$ref: "#/components/schemas/WaitingTurn"}, {type: "null"}]
        oldest_unacked: {type: array, items: {$ref: "#/components/schemas/WaitingTurn"}}
        latest_failed: {type: array, items: {$ref: "#/components/schemas/WaitingTurn"}}
        shards_away: {type: array, items: {type: integer}}
        providers_down:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              kind: {type: string}
              seconds: {type: number}
              account: {type: string, description: It is empty if the provider is down for all.}
    Trend:
      type: object
      required: [from, to, step_seconds, samples]
      properties:
        from: {type: string, format: date-time}
        to: {type: string, format: date-time}
        step_seconds: {type: integer}
        samples:
          type: array
          description: The oldest is first. A step in which no watchdog ran has none.
          items:
            type: object
            required: [at, workers, backlog, latency]
            properties:
              at: {type: string, format: date-time}
              workers: {$ref: "#/components/schemas/Counts"}
              backlog: {$ref: "#/components/schemas/Counts"}
              latency:
                type: object
                description: Seconds for `first_text` and `final_to_ack`, if a turn was acked.
                additionalProperties:
                  type: object
                  required: [p50, p95, turns]
                  properties:
                    p50: {type: number}
                    p95: {type: number}
                    turns: {type: integer}
    FoundChats:
      type: object
      required: [sender, chats]
      properties:
        sender: {type: [string, "null"]}
        chats:
          type: array
          description: There is one for each person in each chat, and the latest is first.
          items:
            type: object
            required: [chat, sender, name, asked_at]
            properties:
              chat: {type: string}
              sender: {type: string}
              name: {type: string}
              asked_at: {type: string, format: date-time}
    FoundTurns:
      type: object
      required: [chat, sender, turns]
      properties:
        chat: {type: [string, "null"]}
        sender: {type: [string, "null"]}
        turns:
          type: array
          description: The oldest is first.
          items: {$ref: "#/components/schemas/TurnReport"}
    TurnReport:
      type: object
      required: [id, chat, state, summary, source, accepted_at, question, answer, timeline, delivery]
      properties:
        id: {type: string}
        chat: {type: string}
        state: {type: string}
        summary: {type: string, description: "Where it is, and why it waits."}
        source: {type: string}
        sender: {type: [string, "null"]}
        sender_name: {type: [string, "null"]}
        accepted_at: {type: string, format: date-time}
        owner: {type: [string, "null"]}
        question: {type: string}
        answer: {type: string}
        files: {type: array, items: {type: string}}
        attempts: {type: integer}
        usage: {$ref: "#/components/schemas/Counts"}
        cached_tokens: {type: integer}
        status: {type: [string, "null"]}
        provider: {type: [string, "null"]}
        error: {type: [string, "null"]}
        reason: {type: [string, "null"]}
        retry_of: {type: [string, "null"]}
        retried_as: {type: [string, "null"]}
        asked_again_as: {type: [string, "null"]}
        resumes: {type: [string, "null"]}
        prompts: {type: array, items: {type: object}}
        trace_id: {type: [string, "null"]}
        timeline:
          type: array
          items:
            type: object
            required: [at, event, worker]
            properties:
              at: {type: string, format: date-time}
              event: {type: string}
              worker: {type: [string, "null"]}
        delivery:
          type: object
          properties:
            receipts: {type: array, items: {type: object}}
            error: {type: [string, "null"]}
            unknown_sends: {type: integer}
            moved_to: {type: [string, "null"]}
    FailedTurns:
      type: object
      required: [total, turns]
      properties:
        total: {type: integer}
        shards_away: {type: array, items: {type: integer}, description: It is there if any are left out.}
        turns:
          type: array
          items:
            type: object
            required: [id, chat, failed_at, error]
            properties:
              id: {type: string}
              chat: {type: string}
              failed_at: {type: string, format: date-time}
              error: {type: string}
    DeadLetters:
      type: object
      required: [total, turns]
      properties:
        total: {type: integer}
        shards_away: {type: array, items: {type: integer}, description: It is there if any are left out.}
        turns:
          type: array
          items:
            type: object
            required: [id, chat, dead_at, reason]
            properties:
              id: {type: string}
              chat: {type: string}
              dead_at: {type: string, format: date-time}
              reason: {type: string}
    DeadLetterChange:
      type: object
      required: [id, changed, summary]
      properties:
        id: {type: string}
        retried_as: {type: string}
        changed: {type: boolean, description: It is false if an earlier request did it.}
        summary: {type: string}
