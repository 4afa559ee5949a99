/* The report's style sheet. */
#pragma once

#include "proto/buffer.h"

void write_style(struct buffer *page);
