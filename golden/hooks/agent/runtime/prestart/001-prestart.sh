#!/bin/sh
mkdir -p "/data/$HOLE_INSTANCE_ID"
