#!/bin/sh
set -eu
npm-install pnpm pnpm
npm-install yarn yarn
npm-install corepack corepack
install -m 755 yarn /usr/local/bin/
npm-install typescript tsc
npm-install eslint eslint
npm-install prettier prettier
