/* What the two halves of the machine's binding share. */
#pragma once

#include "binding.h"

#include "../vm/evaluate.h"

Oracle python_oracle(Self *);
PyObject *exported_reason(const Reason *);

/* Python names an integer as the machine does, and a constant by twice its number. */
bool read_value(Core *, long long reference, Value *);
