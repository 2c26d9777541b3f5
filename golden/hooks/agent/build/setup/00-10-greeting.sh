#!/bin/sh
echo 'Reports go to /data.' >/tmp/greeting
