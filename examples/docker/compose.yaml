services:
  redis:
    image: redis:7
    ports: ["6379:6379"]
