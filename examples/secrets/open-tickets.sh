#!/bin/sh
curl -fsS -H "Authorization: Bearer $TRACKER_TOKEN" 'https://tracker.corp.example/tickets?state=open'
