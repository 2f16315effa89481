# This is merged into openapi.yaml.
paths:
  /v1/accounts:
    get:
      operationId: listAccounts
      summary: List the accounts
      responses:
        "200":
          description: No secret is among them.
          content:
            application/json:
              schema:
                type: object
                required: [accounts]
                properties:
                  accounts:
                    type: array
                    items:
                      type: object
                      required: [name, platform, agent, origin, is_readable]
                      properties:
                        name: {type: string}
                        platform: {type: string}
                        agent: {type: [string, "null"]}
                        origin: {enum: [settings, run time]}
                        is_readable: {type: boolean, description: False if no key of this replica opens it.}
        default: {$ref: "#/components/responses/Error"}
  /v1/accounts/{name}:
    put:
      operationId: putAccount
      summary: Add an account, or replace its settings
      description: The credentials are tried first, and the answer is 400 if they are refused and 502 if they cannot be tried. It is 403 without LASTWORD_SECRET_KEY, and 409 for a name that is in the settings or still holds another account's data.
      parameters:
        - $ref: "#/components/parameters/Account"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: An account's settings, as under `accounts` in lastword.yaml.
              properties:
                platform: {type: string, description: "It may be left out if it is the account's name."}
                agent: {type: string}
      responses:
        "200":
          description: It is stored, and every replica has it within 5 s.
          content:
            application/json:
              schema:
                type: object
                required: [name, platform, is_new, is_checked, summary]
                properties:
                  name: {type: string}
                  platform: {type: string}
                  is_new: {type: boolean}
                  is_checked: {type: boolean, description: False if the platform has no way to try credentials.}
                  summary: {type: string}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeAccount
      summary: Remove an account
      parameters:
        - $ref: "#/components/parameters/Account"
      responses:
        "200":
          description: Its accepted turns are delivered for drain_seconds more.
          content:
            application/json:
              schema:
                type: object
                required: [name, drain_seconds, summary]
                properties:
                  name: {type: string}
                  drain_seconds: {type: integer}
                  summary: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/accounts/{name}/erase:
    post:
      operationId: eraseAccount
      summary: Erase all that an account has stored
      description: An account that was added at run time is removed first, with no time to deliver its turns. It cannot be undone, and is safe to repeat.
      parameters:
        - $ref: "#/components/parameters/Account"
      responses:
        "200":
          description: Its chats, people, rules and usage are gone, and its name is free.
          content:
            application/json:
              schema:
                type: object
                required: [name, was_removed, summary]
                properties:
                  name: {type: string}
                  was_removed: {type: boolean, description: True if this call also removed the account.}
                  summary: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/accounts/{name}/keep:
    post:
      operationId: keepAccount
      summary: Let the next account of this name have its data
      description: This is for a customer who comes back, or who gets another bot.
      parameters:
        - $ref: "#/components/parameters/Account"
      responses:
        "200":
          description: The next account that takes the name is not refused.
          content:
            application/json:
              schema:
                type: object
                required: [name, summary]
                properties:
                  name: {type: string}
                  summary: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/reseal:
    post:
      operationId: resealAccounts
      summary: Seal every account with the main key
      responses:
        "200":
          description: How it went.
          content:
            application/json:
              schema:
                type: object
                required: [resealed, unreadable, summary]
                properties:
                  resealed: {type: integer}
                  unreadable: {type: array, items: {type: string}}
                  summary: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/accounts/{name}/access:
    get:
      operationId: listRules
      summary: List who is allowed and who is denied
      parameters:
        - $ref: "#/components/parameters/Account"
      responses:
        "200":
          description: The account's own list, and the rules beside it.
          content:
            application/json:
              schema:
                type: object
                required: [account, allowed_users, rules]
                properties:
                  account: {type: string}
                  allowed_users: {type: array, items: {type: string}}
                  rules:
                    type: array
                    items:
                      type: object
                      required: [id, rule, at]
                      properties:
                        id: {type: string}
                        rule: {enum: [allow, deny]}
                        at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}
  /v1/accounts/{name}/access/{id}:
    put:
      operationId: setRule
      summary: Allow or deny a person, or everyone in a group
      parameters:
        - $ref: "#/components/parameters/Account"
        - $ref: "#/components/parameters/Id"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule]
              properties:
                rule: {enum: [allow, deny]}
      responses:
        "200":
          description: The rule as it is now.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RuleChange"
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: clearRule
      summary: Clear a rule, so that allowed_users decides again
      parameters:
        - $ref: "#/components/parameters/Account"
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: The rule as it is now.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RuleChange"
        default: {$ref: "#/components/responses/Error"}
  /v1/accounts/{name}/people/{id}:
    delete:
      operationId: forgetPerson
      summary: Erase what is stored about a person
      parameters:
        - $ref: "#/components/parameters/Account"
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: What was erased.
          content:
            application/json:
              schema:
                type: object
                required: [account, person, chats, turns, still_open, summary]
                properties:
                  account: {type: string}
                  person: {type: string}
                  chats: {type: array, items: {type: string}}
                  turns: {type: integer}
                  still_open: {type: integer, description: Turns that are left for a later call.}
                  summary: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/refused:
    get:
      operationId: listRefused
      summary: List the people who were refused lately
      parameters:
        - {name: account, in: query, description: Only this account., schema: {type: string}}
      responses:
        "200":
          description: The latest 500, newest first. Names and titles are their authors' own text.
          content:
            application/json:
              schema:
                type: object
                required: [refused]
                properties:
                  refused:
                    type: array
                    items:
                      type: object
                      required: [account, id, name, chat, group, at]
                      properties:
                        account: {type: string}
                        id: {type: string}
                        name: {type: string}
                        chat: {type: string}
                        group: {type: string}
                        at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}
  /v1/usage:
    get:
      operationId: getUsage
      summary: Sum up tokens and turns
      parameters:
        - {name: by, in: query, schema: {enum: [person, chat, account, day], default: person}}
        - {name: days, in: query, schema: {type: integer, minimum: 1, default: 30}}
        - {name: account, in: query, description: Only this account., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
      responses:
        "200":
          description: The rows come by day, or else the costliest first.
          content:
            application/json:
              schema:
                type: object
                required: [by, from, to, time_zone, caps, total, rows, more]
                properties:
                  by: {type: string}
                  from: {type: string, format: date}
                  to: {type: string, format: date}
                  time_zone: {type: string}
                  caps:
                    type: object
                    required: [person, account]
                    properties:
                      person: {type: [integer, "null"]}
                      account: {type: [integer, "null"]}
                  total: {$ref: "#/components/schemas/Cost"}
                  rows:
                    type: array
                    items:
                      $ref: "#/components/schemas/Cost"
                      properties:
                        account: {type: string}
                        person: {type: string, description: It is empty for programs and for what was erased.}
                        name: {type: string}
                        chat: {type: string}
                        day: {type: string, format: date}
                  more: {type: integer, description: How many rows the limit left out.}
        default: {$ref: "#/components/responses/Error"}
components:
  parameters:
    Account: {name: name, in: path, required: true, schema: {type: string}}
    Id:
      name: id
      in: path
      required: true
      description: A person's id as in allowed_users or, for a rule, a group's.
      schema: {type: string}
  schemas:
    RuleChange:
      type: object
      required: [account, id, rule, changed, summary]
      properties:
        account: {type: string}
        id: {type: string}
        rule: {enum: [allow, deny, null]}
        changed: {type: boolean}
        summary: {type: string}
    Cost:
      type: object
      required: [turns, tokens, input_tokens, output_tokens, cached_tokens, estimated_tokens]
      properties:
        turns: {type: integer}
        tokens: {type: integer, description: The input and the output.}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        cached_tokens: {type: integer, description: The part of the input that came from a prompt cache.}
        estimated_tokens: {type: integer, description: The part of all tokens that no server reported.}
