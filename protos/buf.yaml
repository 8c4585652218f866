version: v2
lint:
  use: [STANDARD]
  except:
    - SERVICE_SUFFIX # the service is called Recommender
    - RPC_REQUEST_RESPONSE_UNIQUE # every ranking is an ItemList
    - RPC_RESPONSE_STANDARD_NAME
