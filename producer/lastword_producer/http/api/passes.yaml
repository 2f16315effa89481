paths:
  /v1/chats/{chat}/tokens:
    post:
      operationId: issuePass
      summary: Issue a pass that opens one web chat for a limited time
      parameters:
        - $ref: "#/components/parameters/Chat"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                seconds: {type: number, minimum: 1, maximum: 2592000}
                sender:
                  type: object
                  additionalProperties: false
                  properties:
                    id: {type: string, maxLength: 128, description: The chat's name by default.}
                    name: {type: string, maxLength: 128}
      responses:
        "200":
          description: The pass, and a link that holds it.
          content:
            application/json:
              schema:
                type: object
                required: [token, url, expires_at]
                properties:
                  token: {type: string}
                  url: {type: string}
                  expires_at: {type: number, description: In Unix seconds.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: revokePasses
      summary: End every pass for the chat
      parameters:
        - $ref: "#/components/parameters/Chat"
      responses:
        "200":
          description: No pass opens the chat any more.
          content:
            application/json:
              schema:
                type: object
                required: [chat]
                properties:
                  chat: {type: string}
        default: {$ref: "#/components/responses/Error"}
