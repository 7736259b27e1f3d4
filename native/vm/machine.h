/* All that the search needs to know of the machine, which vm.h describes. */
#pragma once

#include "../tree.h"

typedef struct Machine Machine;
typedef struct Vm Vm;

void machine_free(Machine *);
void vm_free(Vm *);

/* Take in the values that the layout has gained. Trees that they make wrong are forgotten. */
Status update_scans(Machine *);
