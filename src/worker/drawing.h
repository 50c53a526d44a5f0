#ifndef FPGAML_DRAWING_H
#define FPGAML_DRAWING_H

#include <stddef.h>

/* Replaces the DOT text in the file by SVG, within about this much memory. */
extern void draw_graph(int file, size_t max_bytes);

#endif
