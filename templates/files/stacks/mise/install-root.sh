#!/bin/sh
set -eu
architecture=$(dpkg --print-architecture | sed s/amd64/x64/)
npm-install "@jdxcode/mise-linux-$architecture" mise
